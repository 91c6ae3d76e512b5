"""An SQLite file in the run folder. Every change is on disk before it returns, and none is ever deleted."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeAlias

from select_lightning.core.errors import InputError
from select_lightning.core.run_files import RunFiles

FORMAT_VERSION = 1
CANNOT_TELL = -1
Label: TypeAlias = int | None
"""A class index, CANNOT_TELL, or None for no answer yet."""

_SCHEMA = (
    "CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    "CREATE TABLE rounds (round INTEGER PRIMARY KEY)",
    "CREATE TABLE scans (scan TEXT PRIMARY KEY, checksum INTEGER NOT NULL)",
    # `exchanged` is the label that the last file, written or read, gave the point.
    """CREATE TABLE points (request INTEGER NOT NULL, round INTEGER NOT NULL, scan TEXT NOT NULL,
       point INTEGER NOT NULL, guess INTEGER, label INTEGER, exchanged INTEGER, UNIQUE (scan, point))""",
    "CREATE INDEX of_request ON points (request)",
    "CREATE INDEX unanswered ON points (request) WHERE label IS NULL",
    "CREATE TABLE changes (time TEXT, scan TEXT, point INTEGER, before INTEGER, after INTEGER)",
    """CREATE TRIGGER keep_history AFTER UPDATE OF label ON points WHEN old.label IS NOT new.label BEGIN
       INSERT INTO changes VALUES (datetime('now'), new.scan, new.point, old.label, new.label); END""",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)


class Row(NamedTuple):
    """One requested point. A request is one voxel; they are numbered from 1, in the order picked."""

    request: int
    round: int
    scan: str
    point: int
    guess: Label = None
    label: Label = None
    exchanged: Label = None


@dataclass(frozen=True)
class AnswerStore:
    path: Path

    @classmethod
    def of_run(cls, run_dir: Path) -> Self:
        path = RunFiles(run_dir).answers
        if not path.is_file():
            raise InputError(
                f"{run_dir} has no requests for people. Name the run_dir of a fit with query.oracle human."
            )
        return cls(path)

    def ask(self, number: int, rows: Iterable[Row], checksums: Mapping[str, int], facts: Mapping[str, Any]) -> None:
        """Record a round, with its requests numbered from 1. A round that was asked before stays as it is."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self._open(writing=True) as store:
            if not store.execute("PRAGMA user_version").fetchone()[0]:
                for statement in _SCHEMA:
                    store.execute(statement)
            store.executemany(
                "INSERT OR IGNORE INTO facts VALUES (?, ?)", [(k, json.dumps(v)) for k, v in facts.items()]
            )
            if store.execute("INSERT OR IGNORE INTO rounds VALUES (?)", (number,)).rowcount:
                (last,) = store.execute("SELECT coalesce(max(request), 0) FROM points").fetchone()
                store.executemany("INSERT OR IGNORE INTO scans VALUES (?, ?)", checksums.items())
                store.executemany(
                    "INSERT INTO points VALUES (?, ?, ?, ?, ?, ?, ?)",
                    (row._replace(request=last + row.request) for row in rows),
                )

    def fact(self, name: str) -> Any:
        return json.loads(self._select("SELECT value FROM facts WHERE name = ?", name)[0][0])

    @property
    def classes(self) -> list[str]:
        return list(self.fact("classes"))

    @property
    def rounds(self) -> int:
        return int(self._select("SELECT count(*) FROM rounds")[0][0]) if self.path.exists() else 0

    def checksums(self) -> dict[str, int]:
        return dict(self._select("SELECT scan, checksum FROM scans"))

    def require_unchanged(self, found: Mapping[str, int]) -> None:
        """A point's index means nothing in another version of its scan."""
        asked = self.checksums()
        if changed := [scan for scan, checksum in found.items() if asked.get(scan, checksum) != checksum]:
            more = f" and {len(changed) - 1:,} more" if changed[1:] else ""
            raise InputError(f"Scan {changed[0]}{more} changed since {self.path} asked about it. Restore the file.")

    def rows(self, request: int | None = None) -> list[Row]:
        where, values = ("", ()) if request is None else ("WHERE request = ?", (request,))
        return [Row(*row) for row in self._select(f"SELECT * FROM points {where} ORDER BY rowid", *values)]

    def progress(self) -> tuple[int, int]:
        """The requests that are open, and all of them."""
        still_open = "SELECT count(DISTINCT request) FROM points WHERE label IS NULL"
        found, total = self._select(f"SELECT ({still_open}), (SELECT coalesce(max(request), 0) FROM points)")[0]
        return found, total

    def next_open(self, after: int) -> int | None:
        """Past the last one, it starts again from the first."""
        first = "SELECT min(request) FROM points WHERE label IS NULL"
        request: int | None = self._select(f"SELECT coalesce(({first} AND request > ?), ({first}))", after)[0][0]
        return request

    def answer(self, request: int, seen: Sequence[Label], labels: Sequence[Label]) -> bool:
        """Set a request's labels, unless someone has changed them since they were `seen`."""
        with self._open(writing=True) as store:
            rows = store.execute(
                "SELECT rowid, label FROM points WHERE request = ? ORDER BY rowid", (request,)
            ).fetchall()
            if [label for _, label in rows] not in (list(seen), list(labels)):
                return False
            store.executemany(
                "UPDATE points SET label = ? WHERE rowid = ?", zip(labels, (row for row, _ in rows), strict=True)
            )
        return True

    def take_in(self, answers: Mapping[tuple[str, int], int]) -> None:
        """All or nothing. What a file has said before is no news, and undoes no later correction."""
        news = "UPDATE points SET label = ?1, exchanged = ?1 WHERE scan = ?2 AND point = ?3"
        with self._open(writing=True) as store:
            store.executemany(
                f"{news} AND (exchanged IS NOT ?1 OR label IS NULL)", ((label, *key) for key, label in answers.items())
            )

    def mark_exported(self, rows: Iterable[Row]) -> None:
        with self._open(writing=True) as store:
            given = ((row.label, row.scan, row.point) for row in rows if row.label is not None)
            store.executemany("UPDATE points SET exchanged = ? WHERE scan = ? AND point = ?", given)

    def _select(self, query: str, *values: object) -> list[Any]:
        with self._open() as store:
            return store.execute(query, values).fetchall()

    @contextmanager
    def _open(self, writing: bool = False) -> Iterator[sqlite3.Connection]:
        # The rollback journal and not WAL, which is unsafe on the network file systems of clusters.
        try:
            with closing(sqlite3.connect(self.path, timeout=60, isolation_level=None)) as store:
                store.execute("PRAGMA synchronous = EXTRA")
                store.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
                if store.execute("PRAGMA user_version").fetchone()[0] > FORMAT_VERSION:
                    raise InputError(f"{self.path} is from a newer release. Upgrade select-lightning.")
                yield store
                store.execute("COMMIT")
        except sqlite3.Error as error:
            raise InputError(
                f"{self.path} cannot be used ({error}), and was not changed. Check the disk, or restore the file."
            ) from None
