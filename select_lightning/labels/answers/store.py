"""A project's answers, in an SQLite file in the run folder. Each is on disk before the call returns, and stays."""

import json
import secrets
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from select_lightning.core.classes import match_classes
from select_lightning.core.errors import InputError
from select_lightning.core.words import name_key
from select_lightning.io.run_files import RunFiles
from select_lightning.labels.answers.database import (
    BLOCK,
    FORMAT_VERSION,
    NO_ANSWER,
    NO_FILE,
    SCHEMA,
    Database,
    Group,
    Ints,
    packed,
    unpacked,
)
from select_lightning.labels.answers.merging import Labels, merge
from select_lightning.labels.answers.migration import migrate


class Request(NamedTuple):
    """One question to a person. They are numbered from 1, in the order picked."""

    number: int
    round: int
    scan: str
    points: Ints
    """Rows of the raw file."""
    labels: Ints
    guesses: Ints | None = None
    is_spot_check: bool = False
    """It was drawn at random, so its guesses tell how good the model was."""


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

    def describe(self, classes: Sequence[str], checksums: Mapping[str, int], root: Path) -> None:
        """Today's classes and training scans. The caller has checked that no scan with labels has changed."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self._open(writing=True) as database:
            used = database.label_of_id[[row[0] for row in database.select("SELECT DISTINCT id FROM totals")]]
            matched = match_classes(list(database.classes.values()), classes, used.tolist())
            id_of = dict(zip(matched, database.classes, strict=True))
            for class_id, name in database.classes.items():
                database.insert("former_names", name_key(name), class_id)
            database.select("UPDATE classes SET position = NULL")
            for position, name in enumerate(classes):
                database.insert("classes", id_of.get(position, _count(database, "classes")), name, position)
            database.select("DELETE FROM scans")
            database.connection.executemany("INSERT INTO scans VALUES (?, ?)", checksums.items())
            database.insert("facts", "root", json.dumps(str(root.absolute())))

    def upgrade(self) -> None:
        """Reading leaves a store of an earlier format as it is, and is slower for that."""
        with self._open(writing=True):
            pass

    def fact(self, name: str) -> Any:
        return next(
            (json.loads(text) for (text,) in self._select("SELECT value FROM facts WHERE name = ?", name)), None
        )

    @property
    def classes(self) -> list[str]:
        with self._open() as database:
            return list(database.classes.values())

    def label_of_name(self) -> dict[str, int]:
        """By `name_key` names, those from before a renaming too."""
        with self._open() as database:
            return database.label_of_name()

    @property
    def rounds(self) -> int:
        return int(self._select("SELECT count(*) FROM rounds")[0][0]) if self.path.exists() else 0

    def checksums(self, in_use: bool = False) -> dict[str, int]:
        """Of all training scans, or of those with requests or labels."""
        where = "WHERE scan IN (SELECT scan FROM requests UNION SELECT scan FROM totals)" * in_use
        return dict(self._select(f"SELECT scan, checksum FROM scans {where}"))

    def ask(self, number: int, requests: Iterable[Request]) -> None:
        """Record a round. One that was asked before stays as it is."""
        with self._open(writing=True) as database:
            if database.select("SELECT 1 FROM rounds WHERE round = ?", number):
                return
            database.insert("rounds", number)
            given: dict[str, Ints] = {}
            for _, _, scan, points, _, guesses, is_spot_check in requests:
                if scan not in given:  # while the round was being picked
                    given[scan] = _given(database, scan).points
                new = np.searchsorted(given[scan], points) == np.searchsorted(given[scan], points, "right")
                if size := int(new.sum()):
                    guessed = None if guesses is None else packed(database.id_of_label[guesses[new]])
                    request = database.insert("requests", None, number, scan, size, size, packed(points[new]), guessed)
                    if is_spot_check:
                        database.insert("spot_checks", request)

    def requests(self, only_open: bool = False) -> list[Request]:
        with self._open() as database:
            return _requests(database, "open" if only_open else "1")

    def spot_checks(self) -> list[Request]:
        with self._open() as database:
            return _requests(database, "request IN spot_checks")

    def request(self, number: int) -> Request:
        with self._open() as database:
            return _requests(database, "request = ?", number)[0]

    def given(self, scans: Iterable[str] | None = None) -> list[Labels]:
        """The labels that nobody asked for, of some scans or all."""
        with self._open() as database:
            having = [scan for (scan,) in database.select("SELECT DISTINCT scan FROM totals WHERE group_ < 0")]
            return [_given(database, scan) for scan in (having if scans is None else scans)]

    def labels_of(self, scan: str) -> tuple[Ints, Ints]:
        """A scan's points that were asked for or given, and their labels."""
        with self._open() as database:
            parts: list[Request | Labels] = [*_requests(database, "scan = ?", scan), _given(database, scan)]
        return np.concatenate([part.points for part in parts]), np.concatenate([part.labels for part in parts])

    def has_answers_from(self, file: int) -> bool:
        return bool(self._select("SELECT 1 FROM answers WHERE file = ? LIMIT 1", file))

    def progress(self) -> tuple[int, int]:
        """The requests that are open, and all of them."""
        still_open, last = "SELECT count(*) FROM requests WHERE open", "SELECT coalesce(max(request), 0) FROM requests"
        found, total = self._select(f"SELECT ({still_open}), ({last})")[0]
        return found, total

    def progress_by_round(self) -> list[tuple[int, ...]]:
        """The round, its requests and the open ones, its points and the open ones, and the scans that those are in."""
        sums = "count(request), total(open > 0), total(size), total(open), count(DISTINCT iif(open, scan, NULL))"
        rows = self._select(f"SELECT round, {sums} FROM rounds LEFT JOIN requests USING (round) GROUP BY round")
        return [tuple(map(int, row)) for row in rows]

    def totals(self) -> Counter[tuple[int | None, int]]:
        """Points by round and label. Those that nobody asked for have no round."""
        query = "SELECT round, id, sum(totals.points) FROM totals LEFT JOIN requests ON request = group_ GROUP BY 1, 2"
        with self._open() as database:
            rows = database.select(query)
            return Counter({(number, int(database.label_of_id[class_id])): points for number, class_id, points in rows})

    def open_requests(self) -> list[tuple[int, int, str]]:
        """Their numbers, rounds and scans."""
        return self._select("SELECT request, round, scan FROM requests WHERE open ORDER BY request")

    def version(self) -> str:
        """It changes with every answer and every undo."""
        return "{}-{}".format(*self._select("SELECT count(*), total(counts) FROM answers")[0])

    def answer(self, number: int, seen: Ints, labels: Ints, person: str, action: str | None = None) -> bool:
        """Label a request's points, unless someone else has given them other labels since they were `seen`.

        An `action` that is sent again, because the reply was lost, is stored once.
        """
        with self._open(writing=True) as database:
            if database.answer_of(action):
                return True
            request = _requests(database, "request = ?", number)[0]
            group, changed = Group(request.scan, number, len(labels)), np.not_equal(labels, seen)
            last = [part.answer for part in database.parts(group) if part.counts][-1:]
            is_correction = last == [_last_answer(database, person)]
            if not (is_correction or np.array_equal(request.labels, seen) or np.array_equal(request.labels, labels)):
                return False
            places = np.flatnonzero((changed | ~changed.any()) & (labels != NO_ANSWER))
            database.add_part(database.begin_action(person, action), group, places, labels[places])
        return True

    def has_action(self, action: str) -> bool:
        with self._open() as database:
            return bool(database.answer_of(action))

    def paint(self, painted: Labels, person: str, action: str | None = None) -> None:
        """Label any points of a scan, as one answer."""
        with self._open(writing=True) as database:
            if not database.answer_of(action):
                answer = database.begin_action(person, action)
                for group, places, chosen in database.groups(painted.scan, painted.points):
                    database.add_part(answer, group, places, painted.labels[chosen])

    def undo(self, person: str, action: str | None = None) -> list[int] | None:
        """Withdraw an action, or else the person's last answer. Returns the requests that it touched."""
        with self._open(writing=True) as database:
            if (answer := database.answer_of(action) if action else _last_answer(database, person)) is None:
                return None
            database.select("UPDATE answers SET counts = 0 WHERE answer = ?", answer)
            touched = (
                f"SELECT parts.scan, group_, coalesce(size, {BLOCK}) FROM parts LEFT JOIN requests ON request = group_"
            )
            groups = [Group(*row) for row in database.select(f"{touched} WHERE answer = ?", answer)]
            for group in groups:
                database.recount(group)
            return [group.number for group in groups if group.number > 0]

    def take_in(self, files: Iterable[Labels], person: str, keep: bool = True) -> Counter[str]:
        """All or nothing. Counts the points by what became of their labels, or would have without `keep`."""
        with self._open(writing=True, keep=keep) as database:
            return merge(database, files, person)

    def begin_export(self, codes: Mapping[int, int]) -> int:
        """A number for files that write labels as these codes. It has six digits, which every tool keeps."""
        with self._open(writing=True) as database:
            while database.select("SELECT 1 FROM exports WHERE file = ?", file := 100_000 + secrets.randbelow(900_000)):
                pass
            ids = [(code, int(database.id_of_label[label])) for code, label in codes.items()]
            return database.insert("exports", file, json.dumps(ids))

    def record_export(self, written: Iterable[Labels]) -> None:
        with self._open(writing=True) as database:
            for scan, points, labels, file, _ in written:
                answer, known = database.begin_answer("", file, counts=False), np.flatnonzero(labels != NO_ANSWER)
                for group, places, chosen in database.groups(scan, points[known]):
                    database.add_part(answer, group, places, labels[known[chosen]])

    def codes_of_export(self, file: int) -> dict[int, int] | None:
        """The label that each code stands for today. None for an export of another project."""
        with self._open() as database:
            for (text,) in database.select("SELECT codes FROM exports WHERE file = ?", file):
                kept = (
                    (code, class_id)
                    for code, class_id in json.loads(text)
                    if class_id < 0 or class_id in database.classes
                )
                return {code: int(database.label_of_id[class_id]) for code, class_id in kept}
        return None

    def class_ids(self) -> list[int]:
        """A number for each class that no later change to the list alters."""
        with self._open() as database:
            return list(database.classes)

    def _select(self, query: str, *values: object) -> list[Any]:
        with self._open() as database:
            return database.select(query, *values)

    @contextmanager
    def _open(self, writing: bool = False, keep: bool = True) -> Iterator[Database]:
        # The rollback journal and not WAL, which is unsafe on the network file systems of clusters.
        try:
            with closing(sqlite3.connect(self.path, timeout=60, isolation_level=None)) as connection:
                connection.execute("PRAGMA synchronous = EXTRA")
                connection.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
                database, (version,) = Database(connection), connection.execute("PRAGMA user_version").fetchone()
                if version > FORMAT_VERSION:
                    raise InputError(f"{self.path} is from a newer release. Upgrade select-lightning.")
                if version < FORMAT_VERSION and not writing:
                    database = Database(sqlite3.connect(":memory:"))
                    connection.backup(database.connection)
                for statement in SCHEMA * (version == 0):
                    database.select(statement)
                if version == 1:
                    migrate(database)
                yield database
                connection.execute("COMMIT" if keep else "ROLLBACK")
        except sqlite3.Error as error:
            raise InputError(
                f"{self.path} cannot be used ({error}), and was not changed. Check the disk, or restore the file."
            ) from None


def _count(database: Database, table: str) -> int:
    return int(database.select(f"SELECT count(*) FROM {table}")[0][0])


def _last_answer(database: Database, person: str) -> int | None:
    query = f"SELECT max(answer) FROM answers WHERE person = ? AND counts AND file = {NO_FILE}"
    answer: int | None = database.select(query, person)[0][0]
    return answer


def _requests(database: Database, condition: str, *values: object) -> list[Request]:
    columns = "request, round, scan, size, points, guesses, request IN spot_checks"
    query = f"SELECT {columns} FROM requests WHERE {condition} ORDER BY request"
    requests = []
    for request, number, scan, size, points, guesses, is_spot_check in database.select(query, *values):
        labels, guessed = (
            database.labels(Group(scan, request, size)),
            guesses and database.label_of_id[unpacked(guesses)],
        )
        requests.append(Request(request, number, scan, unpacked(points), labels, guessed, bool(is_spot_check)))
    return requests


def _given(database: Database, scan: str) -> Labels:
    points, labels = [np.zeros(0, int)], [np.zeros(0, int)]
    for (number,) in database.select(
        "SELECT DISTINCT group_ FROM totals WHERE scan = ? AND group_ < 0 ORDER BY 1 DESC", scan
    ):
        block = database.labels(Group(scan, number))
        points.append((known := np.flatnonzero(block != NO_ANSWER)) + (-1 - number) * BLOCK)
        labels.append(block[known])
    return Labels(scan, np.concatenate(points), np.concatenate(labels))
