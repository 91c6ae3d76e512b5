"""Runs the command line, and signals its own process at the n-th call of a function: PLACE N SIGNAL ARGUMENTS..."""

import multiprocessing
import os
import signal
import sys
from pkgutil import resolve_name

from select_lightning.cli.main import main


def run_until(place, calls_left, signal_name, *arguments):
    multiprocessing.set_start_method("fork", force=True)
    owner, name = place.rsplit(".", 1)
    original, calls_left = getattr(resolve_name(owner), name), int(calls_left)

    def fatal(*args, **kwargs):
        nonlocal calls_left
        result = original(*args, **kwargs)
        calls_left -= 1
        if calls_left == 0:
            if place == "torch.save":  # leave half a file, as a kill in the middle of the write does
                args[1].truncate(args[1].tell() // 2)
            os.kill(os.getpid(), signal.Signals[signal_name])
        return result

    setattr(resolve_name(owner), name, fatal)
    sys.exit(main(arguments))


def status_of(*words):
    """The same in a fork of a process that has the imports behind it, which saves seconds each time."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["select_lightning.cli.fit"])
    (process := context.Process(target=run_until, args=tuple(map(str, words)))).start()
    # Not a plain join, which would also wait for the orphaned workers. A resume must not have to.
    while process.exitcode is None:
        process.join(0.05)
    return process.exitcode


if __name__ == "__main__":
    run_until(*sys.argv[1:])
