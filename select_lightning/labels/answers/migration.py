"""From format 1, which had a row for each requested point, to today's."""

import json
from itertools import groupby

import numpy as np

from select_lightning.labels.answers.database import SCHEMA, UNKNOWN_FILE, Database, Group, packed

_POINTS = "SELECT request, round, scan, point, guess, label, exchanged FROM points ORDER BY request, rowid"


def migrate(database: Database) -> None:
    """The table `changes` stays, as the history up to here, and so does the fact `classes`, for that time's exports."""
    for statement in SCHEMA:
        database.select(statement)
    for index, name in enumerate(json.loads(database.select("SELECT value FROM facts WHERE name = 'classes'")[0][0])):
        database.insert("classes", index, name, index)
    database.select("UPDATE scans SET checksum = -1 - checksum")  # the mark of a checksum of the network's inputs

    # The history does not say which of a point's earlier labels came from files, so all count as having.
    earlier: dict[tuple[str, int], set[int | None]] = {}
    for scan, point, label in database.select("SELECT scan, point, after FROM changes"):
        earlier.setdefault((scan, point), set()).add(label)
    in_files, standing = database.begin_answer("", UNKNOWN_FILE, counts=False), database.begin_answer("")
    for (request, number, scan), rows in groupby(database.select(_POINTS), key=lambda row: row[:3]):
        *_, points, guesses, labels, exchanged = zip(*rows, strict=True)
        group, guessed = Group(scan, request, len(points)), None if None in guesses else packed(guesses)
        database.insert("requests", request, number, scan, len(points), len(points), packed(points), guessed)
        known = [{last, *earlier.get((scan, point), ())} for point, last in zip(points, exchanged, strict=True)]
        for answer, held in ((in_files, known), (standing, [{label} for label in labels])):
            pairs = [(place, label) for place, values in enumerate(held) for label in values if label is not None]
            database.add_part(answer, group, *np.array(pairs, int).reshape(-1, 2).T)
    database.select("DROP TABLE points")
