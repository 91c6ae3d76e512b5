"""Picks the command, and turns its outcome into an exit status."""

import errno
import os
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from importlib import import_module

from select_lightning.cli.options import parse_command
from select_lightning.core.errors import InputError
from select_lightning.core.processes import FOLLOW_PARENT

BAD_INPUT = 2


def main(arguments: Sequence[str] | None = None) -> int:
    options = parse_command(list(sys.argv[1:] if arguments is None else arguments))
    # Each command is imported on demand, so that light ones do not wait for Lightning.
    return status_of(lambda: import_module(f"select_lightning.cli.{options.command}").run(options))


def status_of(command: Callable[[], None]) -> int:
    if os.environ.get(FOLLOW_PARENT):
        threading.Thread(target=_end_with_input, daemon=True).start()
    # Left alone, Lightning finishes the batch or the whole query first, and then exits with 0.
    previous = signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        command()
    except (InputError, OSError) as error:
        is_full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
        print(f"error: {error}{'. Free some space, and go on; what was saved is whole.' * is_full}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    finally:
        signal.signal(signal.SIGTERM, previous)
    return 0


def _end_with_input() -> None:
    os.read(0, 1)
    os._exit(128 + signal.SIGTERM)
