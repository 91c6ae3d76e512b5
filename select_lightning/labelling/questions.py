"""Handing out the open questions, so that no two people get the same one."""

import threading
import time
from dataclasses import dataclass, field

from select_lightning.labels.answers.store import AnswerStore

ABSENT_AFTER = 90
"""Seconds without a word from a tab, after which its question goes to someone else. Hidden tabs call once a minute."""


@dataclass
class _Tab:
    request: int | None = None
    scan: str | None = None
    heard: float = 0


@dataclass
class Questions:
    store: AnswerStore
    _tabs: dict[str, _Tab] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def hear(self, tab: str, request: int | None, scan: str | None) -> None:
        """What a tab is looking at."""
        with self._lock:
            known = self._tabs.setdefault(tab, _Tab())
            known.request, known.scan, known.heard = known.request or request, scan, time.monotonic()

    def forget(self, tab: str) -> None:
        with self._lock:
            self._tabs.pop(tab, None)

    def next_for(self, tab: str, skipped: list[int]) -> int | None:
        with self._lock:
            waiting = self._waiting(tab, skipped)
            request, scan = (waiting[0][0], waiting[0][2]) if waiting else (None, self._tabs.get(tab, _Tab()).scan)
            self._tabs[tab] = _Tab(request, scan, time.monotonic())
        return request

    def coming_scans(self, tab: str) -> list[str]:
        with self._lock:
            return list(dict.fromkeys(scan for _, _, scan in self._waiting(tab, [])))[:3]

    def scans_in_view(self) -> list[str | None]:
        """One for each person who is there."""
        with self._lock:
            return [tab.scan for tab in self._present().values()]

    def _present(self) -> dict[str, _Tab]:
        return {name: tab for name, tab in self._tabs.items() if time.monotonic() < tab.heard + ABSENT_AFTER}

    def _waiting(self, tab: str, skipped: list[int]) -> list[tuple[int, int, str]]:
        """The oldest round first, and in it the scan that is on screen."""
        taken = {other.request for name, other in self._present().items() if name != tab}
        here, turn = self._tabs.get(tab, _Tab()).scan, {number: place for place, number in enumerate(skipped)}
        free = [row for row in self.store.open_requests() if row[0] not in taken]
        return sorted(free, key=lambda row: (turn.get(row[0], -1), row[1], row[2] != here))
