"""Picks the command, and turns its outcome into an exit status."""

import argparse
import os
import signal
import sys
import threading
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version

from select_lightning.core.errors import InputError

COMMANDS = {
    "fit": "train with active learning, or resume",
    "validate": "score a checkpoint on the validation scans",
    "test": "score a checkpoint on the test scans",
    "predict": "label new scans with a checkpoint",
    "check": "check the data and show the plan, without training",
    "compare": "run strategies or variations over several seeds",
    "report": "draw the tables and curves of finished runs",
    "label": "answer a run's requests in the browser",
    "export": "write a run's requests for another labelling tool",
    "import": "take in answers from such files",
    "status": "show what is asked, answered and outstanding",
    "simulate": "write simulated scans in SemanticPOSS's layout",
}
BAD_INPUT = 2
FOLLOW_PARENT = "SELECT_LIGHTNING_FOLLOW_PARENT"
"""Set by `compare` for its runs, whose input is a pipe that closes however `compare` ends."""


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    parser = argparse.ArgumentParser(
        prog="select-lightning",
        description="Active learning for point-cloud semantic segmentation.",
        epilog="Start with: select-lightning fit --config demo.yaml",
    )
    parser.add_argument("--version", action="version", version=version("select-lightning"))
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, purpose in COMMANDS.items():
        commands.add_parser(name, help=purpose)
    command = parser.parse_args(arguments[:1]).command

    if os.environ.get(FOLLOW_PARENT):
        threading.Thread(target=_end_with_input, daemon=True).start()
    # Left alone, Lightning finishes the batch or the whole query first, and then exits with 0.
    previous = signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        # Each command is imported on demand, so that light ones do not wait for Lightning.
        import_module(f"select_lightning.cli.{command}").run(list(arguments[1:]))
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    finally:
        signal.signal(signal.SIGTERM, previous)
    return 0


def _end_with_input() -> None:
    os.read(0, 1)
    os._exit(128 + signal.SIGTERM)
