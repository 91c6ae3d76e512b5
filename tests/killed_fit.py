"""Runs the command line, and signals its own process at the n-th call of a function: PLACE N SIGNAL ARGUMENTS..."""

import os
import signal
import sys
from pkgutil import resolve_name

from select_lightning.cli.main import main

place, calls_left, signal_name, *arguments = sys.argv[1:]
owner, name = place.rsplit(".", 1)
original, calls_left = getattr(resolve_name(owner), name), int(calls_left)


def fatal(*args, **kwargs):
    global calls_left
    result = original(*args, **kwargs)
    calls_left -= 1
    if calls_left == 0:
        if place == "torch.save":  # leave half a file, as a kill in the middle of the write does
            args[1].truncate(args[1].tell() // 2)
        os.kill(os.getpid(), signal.Signals[signal_name])
    return result


setattr(resolve_name(owner), name, fatal)
sys.exit(main(arguments))
