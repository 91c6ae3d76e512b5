"""select-lightning label"""

from argparse import Namespace
from contextlib import suppress

from select_lightning.cli.asked import open_project
from select_lightning.core.errors import InputError, require
from select_lightning.labelling.server import LabellingServer, PageApi


def run(options: Namespace) -> None:
    require(0 <= options.port < 2**16, "--port", options.port, "from 0 to 65535")
    scans = open_project(options.run_dir, options.root)

    try:
        server = LabellingServer(PageApi(scans), options.port)
    except OSError as error:
        raise InputError(f"Port {options.port} cannot be used ({error.strerror}). Choose another --port.") from None
    still_open, total = scans.store.progress()
    print(f"{still_open:,} of {total:,} voxels are open. Label them at {server.address}")
    print("Each answer is saved at once. Stop with Ctrl+C.", flush=True)
    with server, suppress(KeyboardInterrupt):
        server.serve_forever()
