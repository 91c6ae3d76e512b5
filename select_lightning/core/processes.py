"""Starting a process that ends with the one that started it."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

FOLLOW_PARENT = "SELECT_LIGHTNING_FOLLOW_PARENT"
"""Set for a process whose input is a pipe that closes however its parent ends."""


def start_module(words: Sequence[str | Path], log: Path, environment: Mapping[str, str]) -> subprocess.Popen[bytes]:
    """The first word names the module. Its output is added to the log."""
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("ab") as stream:
        return subprocess.Popen(
            [sys.executable, "-m", *words],
            stdin=subprocess.PIPE,
            stdout=stream,
            stderr=stream,
            env={**os.environ, **environment, FOLLOW_PARENT: "1"},
        )
