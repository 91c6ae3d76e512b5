"""The layout of answers.sqlite, and the arrays inside it.

Answers are a log that only grows. Each is cut into parts, one for each group of points that it touches: a request, or
a block of a scan's rows for labels that nobody asked for. A group's labels are its parts, played in order.
"""

import sqlite3
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from select_lightning.core.words import name_key

FORMAT_VERSION = 2
CANNOT_TELL, NO_ANSWER = -1, -2
"""Beside the class indices."""
NO_FILE, UNKNOWN_FILE = -1, 0
"""Beside the numbers of exports."""
BLOCK = 1 << 14
Ints: TypeAlias = NDArray[np.integer[Any]]

SCHEMA = (
    "CREATE TABLE IF NOT EXISTS facts (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    "CREATE TABLE IF NOT EXISTS rounds (round INTEGER PRIMARY KEY)",
    "CREATE TABLE IF NOT EXISTS scans (scan TEXT PRIMARY KEY, checksum INTEGER NOT NULL)",
    # Labels are ids, which never change. `position` is the index in today's list, and NULL once a class is removed.
    "CREATE TABLE classes (id INTEGER PRIMARY KEY, name TEXT NOT NULL, position INTEGER)",
    "CREATE TABLE former_names (name TEXT PRIMARY KEY, id INTEGER NOT NULL)",
    """CREATE TABLE requests (request INTEGER PRIMARY KEY, round INTEGER NOT NULL, scan TEXT NOT NULL,
       size INTEGER NOT NULL, open INTEGER NOT NULL, points BLOB NOT NULL, guesses BLOB)""",
    "CREATE INDEX requests_of_scan ON requests (scan)",
    "CREATE INDEX open_requests ON requests (request) WHERE open",
    # An export is logged too, without counting, so that what it held is known when it comes back.
    """CREATE TABLE answers (answer INTEGER PRIMARY KEY, time TEXT NOT NULL, person TEXT NOT NULL,
       file INTEGER NOT NULL, counts INTEGER NOT NULL)""",
    "CREATE INDEX answers_of_person ON answers (person) WHERE counts",
    # A group is a request's number, or -1 minus a block's.
    """CREATE TABLE parts (scan TEXT NOT NULL, group_ INTEGER NOT NULL, answer INTEGER NOT NULL, places BLOB NOT NULL,
       labels BLOB NOT NULL, UNIQUE (scan, group_, answer))""",
    "CREATE INDEX parts_of_answer ON parts (answer)",
    "CREATE TABLE totals (scan TEXT, group_ INTEGER, id INTEGER, points INTEGER, PRIMARY KEY (scan, group_, id))",
    "CREATE TABLE spot_checks (request INTEGER PRIMARY KEY)",
    # The page names each thing that it sends, so that it can send it again and undo it.
    "CREATE TABLE actions (action TEXT PRIMARY KEY, answer INTEGER NOT NULL)",
    "CREATE TABLE exports (file INTEGER PRIMARY KEY, codes TEXT NOT NULL)",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)


def packed(values: ArrayLike) -> bytes:
    """Steps between neighbours, which are nearly all alike in runs of points and of labels."""
    steps = np.array(values, "<i4")
    steps[1:] -= steps[:-1].copy()
    return zlib.compress(steps.tobytes(), 1)


def unpacked(blob: bytes) -> Ints:
    return np.frombuffer(zlib.decompress(blob), "<i4").cumsum()


class Group(NamedTuple):
    scan: str
    number: int
    size: int = BLOCK


class Part(NamedTuple):
    answer: int
    file: int
    counts: bool
    places: Ints
    labels: Ints


@dataclass
class Database:
    """One transaction. Labels go in and come out as indices into today's classes."""

    connection: sqlite3.Connection

    def select(self, query: str, *values: object) -> list[Any]:
        return self.connection.execute(query, values).fetchall()

    def insert(self, table: str, *values: object) -> int:
        cursor = self.connection.execute(
            f"INSERT OR REPLACE INTO {table} VALUES ({','.join('?' * len(values))})", values
        )
        return cursor.lastrowid or 0

    @cached_property
    def classes(self) -> dict[int, str]:
        """By id, in today's order."""
        return dict(self.select("SELECT id, name FROM classes WHERE position NOT NULL ORDER BY position"))

    @cached_property
    def id_of_label(self) -> Ints:
        return np.array([*self.classes, NO_ANSWER, CANNOT_TELL])

    @cached_property
    def label_of_id(self) -> Ints:
        labels = np.full(self.select("SELECT count(*) FROM classes")[0][0] + 2, NO_ANSWER)
        labels[self.id_of_label] = [*range(len(self.classes)), NO_ANSWER, CANNOT_TELL]
        return labels

    def label_of_name(self) -> dict[str, int]:
        names = [*self.select("SELECT id, name FROM former_names"), *self.classes.items()]
        return {name_key(name): int(self.label_of_id[class_id]) for class_id, name in names if class_id in self.classes}

    def parts(self, group: Group) -> list[Part]:
        query = "SELECT answer, file, counts, places, labels FROM parts JOIN answers USING (answer)"
        rows = self.select(f"{query} WHERE scan = ? AND group_ = ? ORDER BY answer", group.scan, group.number)
        return [
            Part(answer, file, counts, unpacked(places), self.label_of_id[unpacked(ids)])
            for answer, file, counts, places, ids in rows
        ]

    def labels(self, group: Group) -> Ints:
        labels = np.full(group.size, NO_ANSWER)
        for part in self.parts(group):
            if part.counts:
                labels[part.places] = part.labels
        return labels

    def groups(self, scan: str, points: Ints) -> Iterator[tuple[Group, Ints, Ints]]:
        """The groups that some points fall in: each with the points' places in it, and their places in `points`."""
        requests = self.select("SELECT request, size, points FROM requests WHERE scan = ?", scan)
        size_of, (numbers, places) = {row[0]: row[1] for row in requests}, np.divmod(points, BLOCK)
        numbers = -1 - numbers
        if requests:
            sizes, asked = np.array([*size_of.values()]), np.concatenate([unpacked(row[2]) for row in requests])
            order = asked.argsort()
            at = order[np.searchsorted(asked, points, sorter=order).clip(max=len(asked) - 1)]
            at = at[is_asked := asked[at] == points]
            numbers[is_asked] = np.repeat([*size_of], sizes)[at]
            places[is_asked] = at - np.repeat(sizes.cumsum() - sizes, sizes)[at]
        order = numbers.argsort(kind="stable")
        for chosen in np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1) if len(points) else ():
            number = int(numbers[chosen[0]])
            yield Group(scan, number, size_of.get(number, BLOCK)), places[chosen], chosen

    def begin_answer(self, person: str, file: int = NO_FILE, counts: bool = True) -> int:
        return self.insert("answers", None, self.select("SELECT datetime('now')")[0][0], person, file, counts)

    def begin_action(self, person: str, action: str | None) -> int:
        answer = self.begin_answer(person)
        if action:
            self.insert("actions", action, answer)
        return answer

    def answer_of(self, action: str | None) -> int | None:
        return next((row[0] for row in self.select("SELECT answer FROM actions WHERE action = ?", action)), None)

    def add_part(self, answer: int, group: Group, places: Ints, labels: Ints) -> None:
        if len(places):
            self.insert("parts", group.scan, group.number, answer, packed(places), packed(self.id_of_label[labels]))
            self.recount(group)

    def recount(self, group: Group) -> None:
        """Totals are kept for each group, so that no question about progress reads a label."""
        counts, key = np.bincount(self.labels(group) - NO_ANSWER), (group.scan, group.number)
        self.select("UPDATE requests SET open = ? WHERE request = ?", int(counts[0]), group.number)
        self.select("DELETE FROM totals WHERE scan = ? AND group_ = ?", *key)
        for label in np.flatnonzero(counts[1:]) + CANNOT_TELL:
            self.insert("totals", *key, int(self.id_of_label[label]), int(counts[label - NO_ANSWER]))
