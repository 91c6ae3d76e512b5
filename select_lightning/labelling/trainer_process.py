"""Keeping the trainer running beside the server. It holds nothing that the answers cannot bring back."""

import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from typing import Any

from select_lightning.core.processes import start_module
from select_lightning.io.live_files import Activity, LiveFiles, Wishes
from select_lightning.io.run_files import RunFiles

MOST_KILLS = 3
"""After so many it is left stopped, since the system may be killing it for its memory."""


class TrainerProcess:
    def __init__(self, files: LiveFiles, first_settings: list[str], moved: list[str]) -> None:
        """`first_settings` describe a run that has no config yet, and `moved` says where its scans are now."""
        self.files, self._first_settings, self._moved = files, first_settings, moved
        self.error: str | None = None
        self.output: str | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self._wishes, self._kills, self._lock = Wishes(), 0, threading.RLock()

    def start(self) -> None:
        with self._lock:
            self.stop()
            config = RunFiles(self.files.run_dir).config
            settings = [f"--config={config}", *self._moved] if config.exists() else self._first_settings
            self.files.tell(self._wishes)
            self.files.tell(Activity())
            words = ["select_lightning.cli.live_trainer", str(self.files.run_dir), *settings]
            self.error, self._process = None, start_module(words, self.files.log, {})

    def stop(self) -> None:
        with self._lock:
            if self._process:
                with self._process:
                    self._process.kill()
            self._process = None

    @contextmanager
    def paused(self) -> Iterator[None]:
        with self._lock:
            self.stop()
            try:
                yield
            finally:
                self.start()

    def wish(self, **wishes: Any) -> None:
        with self._lock:
            if (changed := replace(self._wishes, **wishes)) != self._wishes:
                self.files.tell(changed)
                self._wishes = changed

    def finish(self) -> None:
        self.output = None
        self.wish(finish=True)
        if self.error:
            self.start()

    def watch(self) -> None:
        """Start it again when it has ended a round, has finished, or was killed."""
        with self._lock:
            if self._process is None or (status := self._process.poll()) is None:
                return
            self._kills = self._kills + 1 if status < 0 else 0
            output = self.files.activity().output
            if output or status > 0 or self._kills > MOST_KILLS:
                self.wish(finish=False)
            if status > 0 or self._kills > MOST_KILLS:
                last_line = "".join(self.files.log.read_text(errors="replace").strip().splitlines()[-1:])
                self.error = last_line.removeprefix("error: ") if status > 0 else "It was killed. Is memory short?"
                self.stop()
            else:
                self.output = output or self.output
                self.start()

    def state(self) -> dict[str, Any]:
        activity = asdict(self.files.activity())
        return activity | {"error": self.error, "output": self.output, "finishing": self._wishes.finish}
