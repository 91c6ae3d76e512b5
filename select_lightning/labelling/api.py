"""What the labelling page may ask for and do. Each method is a route, and its arguments are the request's fields."""

import secrets
from collections import Counter
from contextlib import nullcontext
from functools import lru_cache
from getpass import getuser
from typing import Any

import numpy as np

from select_lightning.core.errors import InputError
from select_lightning.core.words import name_key
from select_lightning.datasets import Custom
from select_lightning.datasets.colours import css_colours
from select_lightning.io.live_files import LiveFiles
from select_lightning.io.run_files import RunFiles
from select_lightning.labelling.class_list import store_classes, with_class
from select_lightning.labelling.questions import Questions
from select_lightning.labelling.scans import ProjectScans
from select_lightning.labelling.selection import Drawing
from select_lightning.labelling.trainer_process import TrainerProcess
from select_lightning.labelling.views import Views
from select_lightning.labels.answers.accuracy import accuracy_curve
from select_lightning.labels.answers.database import CANNOT_TELL, NO_ANSWER, Ints
from select_lightning.labels.answers.merging import Labels

MOST_MARKED, KEPT_SELECTIONS, MOST_REVIEWED = 20_000, 64, 200
ROUTES = (
    *("state", "next", "question", "answer", "undo", "select", "paint", "review", "leave"),
    *("layout", "points", "labels", "neighbours", "name_class", "finish", "restart"),
)


class PageApi:
    def __init__(self, scans: ProjectScans, trainer: TrainerProcess | None) -> None:
        self.scans, self.store, self.trainer = scans, scans.store, trainer
        self.files, self.live = RunFiles(scans.store.path.parent), LiveFiles(scans.store.path.parent)
        self.views, self.questions = Views(scans, self.live), Questions(scans.store)
        self._selections: dict[str, tuple[str, Ints]] = {}
        self._curve = lru_cache(maxsize=1)(lambda version: accuracy_curve(self.store))

    def state(self, tab: str, request: int | None, scan: str | None) -> dict[str, Any]:
        self.questions.hear(tab, request, scan)
        if self.trainer:
            in_view = self.questions.scans_in_view()
            self.trainer.wish(scans=sorted(self.scans.checksums.keys() & set(in_view)), people=len(in_view))
        (still_open, total), version = self.store.progress(), self.store.version()
        return {
            "classes": self.store.classes,
            "colours": css_colours(self.scans.dataset),
            "classesMayChange": isinstance(self.scans.dataset, Custom),
            "answered": total - still_open,
            "open": still_open,
            "accuracy": [estimate._asdict() for estimate in self._curve(version)],
            "version": f"{version} {scan and self.live.saved_at('predicted', scan)}",
            "scans": list(self.scans.checksums)[:2000],
            "coming": self.questions.coming_scans(tab),
            "trainer": self.trainer and self.trainer.state(),
        }

    def leave(self, tab: str) -> None:
        self.questions.forget(tab)

    def next(self, tab: str, skipped: list[int]) -> dict[str, Any] | None:
        number = self.questions.next_for(tab, skipped)
        return None if number is None else self.question(number)

    def question(self, request: int) -> dict[str, Any]:
        asked = self.store.request(request)
        guesses = self.views.predicted(asked.scan, asked.points)["label"]
        guesses = asked.guesses if guesses.max() < 0 and asked.guesses is not None else guesses
        # A guess could sway the very answer that it is scored by.
        has_guess = guesses.max() >= 0 and not asked.is_spot_check and (asked.labels == NO_ANSWER).all()
        return {
            "request": request,
            "scan": asked.scan,
            "labels": asked.labels.tolist(),
            "guess": int(np.bincount(guesses[guesses >= 0]).argmax()) if has_guess else None,
            "isSpotCheck": asked.is_spot_check,
            **self._marks(asked.scan, asked.points, len(asked.points)),
        }

    def answer(
        self, tab: str, action: str, request: int, seen: list[int], label: int, name: str | None, skipped: list[int]
    ) -> dict[str, Any]:
        """The class goes to the points that had none when they were `seen`, or to all if each had one."""
        before, label = np.array(seen, int).reshape(len(self.store.request(request).points)), self._checked(label, name)
        after = np.where((is_open := before == NO_ANSWER) | ~is_open.any(), label, before)
        if self.store.answer(request, before, after, _person(tab), action):
            try:
                return {"saved": True, "question": self.next(tab, skipped)}
            except InputError:  # the next scan's fault, which the page meets when it asks again
                return {"saved": True, "question": None}
        return {"saved": False, "question": self.question(request)}

    def undo(self, tab: str, action: str) -> None:
        self.store.undo(_person(tab), action)

    def select(self, scan: str, drawing: dict[str, Any], hidden: list[int], within: int | None) -> dict[str, Any]:
        among = None if within is None else self.store.request(within).points
        rows = self.views.select(scan, Drawing(**drawing), hidden, among)
        self._selections[name := secrets.token_hex(8)] = scan, rows
        for old in list(self._selections)[:-KEPT_SELECTIONS]:
            self._selections.pop(old, None)
        return {"selection": name, "size": len(rows), **self._marks(scan, rows, MOST_MARKED)}

    def paint(self, tab: str, action: str, selections: list[str], label: int, name: str | None) -> None:
        if self.store.has_action(action):
            return
        if not all(map(self._selections.__contains__, selections)):
            raise InputError("The selection has lapsed, so this was not saved. Select the points again.")
        scans, rows = zip(*map(self._selections.__getitem__, selections), strict=True)
        (scan,), points = set(scans), np.unique(np.concatenate(rows))
        self.store.paint(Labels(scan, points, np.full(len(points), self._checked(label, name))), _person(tab), action)

    def review(self, label: int | None) -> list[dict[str, Any]]:
        """The answers of a class, or of all, with those first that the model doubts most."""
        found = []
        for request in self.store.requests():
            given = Counter(request.labels[request.labels != NO_ANSWER].tolist()).most_common(1)
            if given and (given[0][0] == label or (label is None and given[0][0] != CANNOT_TELL)):
                predicted = self.views.predicted(request.scan, request.points)
                against = np.where(predicted["label"] == request.labels, -1, 1) * (predicted["confidence"] / 255)
                guess = Counter(predicted["label"].tolist()).most_common(1)[0][0]
                found.append({"request": request.number, "label": given[0][0], "guess": guess, "doubt": against.mean()})
        return sorted(found, key=lambda row: -row["doubt"])[:MOST_REVIEWED]

    def layout(self, scan: str) -> dict[str, Any]:
        return self.views.display(scan).layout

    def points(self, scan: str, block: int, count: int) -> bytes:
        return (display := self.views.display(scan)).points[display.part(block, count)].tobytes()

    def labels(self, scan: str, block: int, count: int) -> bytes:
        return self.views.labels(scan, block, count).tobytes()

    def neighbours(self, scan: str) -> list[dict[str, Any]]:
        return self.views.neighbours(scan)

    def name_class(self, name: str, label: int | None) -> None:
        if label is None and self.store.classes[-1] == name.strip():
            return  # sent again
        dataset = with_class(config := self.files.configured(), name.strip(), label)
        with self.trainer.paused() if self.trainer else nullcontext():
            self.scans.dataset = dataset
            store_classes(self.files, config, dataset)

    def finish(self) -> None:
        if not any(label != CANNOT_TELL for _, label in self.store.totals()):
            raise InputError("No point has a class yet, so there is nothing to learn from. Answer some questions.")
        self._trainer().finish()

    def restart(self) -> None:
        self._trainer().start()

    def _trainer(self) -> TrainerProcess:
        if self.trainer is None:
            raise InputError("This page was started with --no_training. Go on with fit.")
        return self.trainer

    def _checked(self, label: int, name: str | None) -> int:
        """`name` is the class as the person saw it."""
        if label != CANNOT_TELL and (name is None or self.store.label_of_name().get(name_key(name)) != label):
            raise InputError("The run's classes have changed, so this was not saved. Give the class again.")
        return label

    def _marks(self, scan: str, rows: Ints, most: int) -> dict[str, Any]:
        display = self.views.display(scan)
        points = display.points[display.places[rows[:: max(-(-len(rows) // most), 1)]]]
        return {
            "xyz": points["xyz"].astype(float).round(3).ravel().tolist(),
            "intensity": points["intensity"].tolist(),
            "rgb": points["rgb"].ravel().tolist(),
            "aboveGround": points["above_ground"].astype(float).round(2).tolist(),
        }


def _person(tab: str) -> str:
    return f"{getuser()}, tab {tab:.40}"
