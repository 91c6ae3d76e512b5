"""Picks the command, and turns its outcome into an exit status."""

import argparse
import signal
import sys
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
    "simulate": "write simulated scans in SemanticPOSS's layout",
}
BAD_INPUT = 2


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
