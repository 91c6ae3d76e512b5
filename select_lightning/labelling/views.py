"""What the page is shown of the scans: their points, and each point's prediction and answer."""

import threading
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from select_lightning.core.errors import InputError
from select_lightning.core.scan import sequence_of
from select_lightning.io.live_files import PREDICTED, LiveFiles
from select_lightning.labelling.display import Display
from select_lightning.labelling.scans import ProjectScans
from select_lightning.labelling.selection import Drawing
from select_lightning.labels.answers.database import NO_ANSWER, Ints

KEPT_POINTS, STACKED_EACH_SIDE = 25_000_000, 3


class Views:
    def __init__(self, scans: ProjectScans, files: LiveFiles) -> None:
        self.scans, self.store, self.files = scans, scans.store, files
        self._displays, self._lock = dict[str, Display](), threading.Lock()
        self._answers = lru_cache(maxsize=16)(self._read_answers)

    def display(self, scan: str) -> Display:
        if found := self._displays.get(scan):
            return found
        with self._lock:  # one at a time, or a large tile would be read by every request that waits for it
            if not (found := self._displays.get(scan)):
                found = Display.of(self.scans.read_once(scan))
                room = KEPT_POINTS - len(found.points)
                while self._displays and sum(len(kept.points) for kept in self._displays.values()) > room:
                    del self._displays[next(iter(self._displays))]
                self._displays[scan] = found
        return found

    def labels(self, scan: str, block: int, count: int) -> NDArray[np.int16]:
        """Each point's predicted class, confidence of 255 and answer, and a fourth number that WebGL wants."""
        display = self.display(scan)
        part = display.part(block, count)
        predicted, labels = self.predicted(scan, display.rows[part]), np.zeros((part.stop - part.start, 4), "<i2")
        labels[:, 0], labels[:, 1], labels[:, 2] = predicted["label"], predicted["confidence"], NO_ANSWER
        places, answers = self._answers(scan, self.store.version())
        here = slice(*np.searchsorted(places, [part.start, part.stop]))
        labels[places[here] - part.start, 2] = answers[here]
        return labels

    def predicted(self, scan: str, rows: Ints) -> NDArray[Any]:
        found = self.files.load("predicted", scan)
        return np.full(len(rows), np.array((-1, 0), PREDICTED)) if found is None else found.take(rows, mode="clip")

    def select(self, scan: str, drawing: Drawing, hidden: list[int], among: Ints | None) -> Ints:
        """Rows of the file. A point is hidden by its answer, or else by its prediction."""
        display = self.display(scan)
        is_shown = np.full(len(display.rows), among is None)
        if among is not None:
            is_shown[display.places[among]] = True
        elif hidden:
            labels, (places, answers) = (
                self.predicted(scan, display.rows)["label"],
                self._answers(scan, self.store.version()),
            )
            labels[places[answers >= 0]] = answers[answers >= 0]
            is_shown = ~np.isin(labels, hidden)
        rows = np.sort(display.rows[drawing.points(display.points["xyz"], is_shown)])
        if drawing.tool != "click" or among is not None or not len(rows):
            return rows
        units = self.files.load("units", scan)
        return (
            rows
            if units is None or rows[0] >= len(units) or units[rows[0]] < 0
            else np.flatnonzero(units == units[rows[0]])
        )

    def neighbours(self, scan: str) -> list[dict[str, Any]]:
        """The frames before and after, each with the matrix into this scan, column by column."""
        frames = [name for name in self.scans.checksums if sequence_of(name) == sequence_of(scan)]
        place = frames.index(scan)
        near = frames[max(place - STACKED_EACH_SIDE, 0) : place + STACKED_EACH_SIDE + 1]
        pose_of = dict(zip(near, self.scans.reader.poses(near).numpy().copy(), strict=True))
        if len(near) == 1:
            raise InputError("This scan has no other frames in its sequence.")
        for name, pose in pose_of.items():
            pose[:3, 3] += pose[:3, :3] @ self.display(name).origin
        into = np.linalg.inv(pose_of.pop(scan))
        return [{"scan": name, "matrix": (into @ pose).T.ravel().tolist()} for name, pose in pose_of.items()]

    def _read_answers(self, scan: str, version: str) -> tuple[Ints, Ints]:
        rows, labels = self.store.labels_of(scan)
        order = (places := self.display(scan).places[rows]).argsort()
        return places[order], labels[order]
