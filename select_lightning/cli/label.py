"""select-lightning label"""

import asyncio
import json
import socket
from argparse import Namespace
from contextlib import ExitStack, suppress
from pathlib import Path

from aiohttp import web
from filelock import FileLock, Timeout

from select_lightning.cli.asked import open_project
from select_lightning.core.described import build
from select_lightning.core.errors import InputError, require
from select_lightning.core.words import name_key
from select_lightning.datasets import Custom
from select_lightning.io.live_files import LiveFiles
from select_lightning.io.run_files import RunFiles
from select_lightning.labelling.api import PageApi
from select_lightning.labelling.server import application, token_of
from select_lightning.labelling.trainer_process import TrainerProcess
from select_lightning.labels.answers.store import AnswerStore


def run(options: Namespace) -> None:
    require(0 <= options.port < 2**16, "--port", options.port, "from 0 to 65535")
    files, first_settings, root = _project(options)
    live, store = LiveFiles(files.path), AnswerStore(files.answers)
    trainer = (
        None if options.no_training else TrainerProcess(live, first_settings, [f"--data.root={root}"] * bool(root))
    )
    with ExitStack() as held, suppress(KeyboardInterrupt):
        try:
            listener = held.enter_context(socket.create_server(("127.0.0.1", options.port)))
        except OSError as error:
            raise InputError(f"Port {options.port} cannot be used ({error.strerror}). Choose another --port.") from None
        token = token_of(live)
        try:
            held.enter_context(FileLock(live.path / "lock").acquire(blocking=False))
        except Timeout:
            raise InputError(f"{files.path} is being labelled already. Open the address of that command.") from None
        live.clear()
        api = PageApi(open_project(files.path, root), trainer) if store.rounds else None
        if trainer:
            held.callback(trainer.stop)
            trainer.start()

        async def serve() -> None:
            nonlocal api
            runner = web.AppRunner(application(token, lambda: api or live.activity().doing), access_log=None)
            await runner.setup()
            await web.SockSite(runner, listener).start()
            print(f"Label at http://127.0.0.1:{listener.getsockname()[1]}/?token={token}")
            print(f"Each answer is saved at once in {files.path}. Stop with Ctrl+C.", flush=True)
            while True:
                await asyncio.sleep(0.2)
                if trainer:
                    await asyncio.to_thread(trainer.watch)
                    if api is None and store.rounds:
                        api = PageApi(open_project(files.path, root), trainer)
                    if api is None and trainer.error:
                        raise InputError(trainer.error)

        asyncio.run(serve())


def _project(options: Namespace) -> tuple[RunFiles, list[str], Path | None]:
    """The run's folder, the settings that start it if it is new, and where its scans are if not where it says."""
    folder: Path = options.folder
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Name the folder of your scans, or a run's.")
    is_run = RunFiles(folder).holds_a_run or (RunFiles(folder).config.exists() and not options.classes)
    files = RunFiles(folder if is_run else options.run_dir or Path("runs", folder.resolve().name))
    classes = [name.strip() for word in options.classes for name in word.split(",") if name.strip()]
    if not files.config.exists() and not files.holds_a_run:
        if not classes or options.no_training:
            raise InputError(
                f"{folder} holds no run. To start one, add --classes with your classes' names, and no --no_training."
            )
        Custom(classes)
        data = {"root": str(folder.absolute()), "dataset": {"class_path": "Custom", "init_args": {"classes": classes}}}
        overlays = ("auto.yaml", "label.yaml", json.dumps({"data": data}, ensure_ascii=False))
        return files, [*(f"--config={overlay}" for overlay in overlays), *options.settings], None
    config = files.configured()
    if config["query"]["oracle"] != "human":
        raise InputError(f"{files.path} has no requests for people. Name the run_dir of a fit with query.oracle human.")
    if options.settings:
        raise InputError(
            f"{files.path} has begun, so leave out {options.settings[0]}. Its settings are in {files.config}."
        )
    known = set(map(name_key, build(config["data"]["dataset"]).classes))
    if new := [name for name in classes if name_key(name) not in known]:
        raise InputError(f"{files.path} has no class {new[0]!r}. Add it on the page, or choose another --run_dir.")
    if not is_run and (before := Path(config["data"]["root"])).exists() and not before.samefile(folder):
        raise InputError(f"{files.path} is a run on {before}. Choose another --run_dir.")
    store = AnswerStore(files.answers)
    root = options.root or (store.rounds and store.fact("root") if is_run else folder.absolute())
    return files, [], Path(root) if root and Path(root).exists() else options.root
