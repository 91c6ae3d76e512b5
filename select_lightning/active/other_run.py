"""Another run's labels, by class name, and only on scans that are still the same."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from select_lightning.core.described import build
from select_lightning.core.errors import InputError
from select_lightning.core.scan import IGNORE
from select_lightning.core.words import name_key
from select_lightning.data import ActiveDataModule
from select_lightning.data.split import recorded_places
from select_lightning.io.run_files import RunFiles
from select_lightning.io.table import read_table, whole_number
from select_lightning.labels.answers.database import NO_ANSWER
from select_lightning.labels.answers.store import AnswerStore
from select_lightning.labels.table import GIVEN, Entry
from select_lightning.training import checkpoints


@dataclass(frozen=True)
class OtherRun:
    files: RunFiles
    path: Path
    """The file with its labels."""

    @classmethod
    def at(cls, typed: str) -> Self:
        """A run folder, or a table like its picks.csv. People's answers are taken as they stand."""
        path = Path(typed).expanduser()
        files = RunFiles(path if path.is_dir() else path.parent)
        return cls(files, (files.answers if files.answers.is_file() else files.picks) if path.is_dir() else path)

    def labels(self, data: ActiveDataModule, must_be_checked: bool) -> list[Entry]:
        label_of = {"ignore": IGNORE, **{name_key(name): label for label, name in enumerate(data.classes)}}
        entries = list(self._answers(label_of) if self.path == self.files.answers else self._picks(label_of))
        scans = dict.fromkeys(entry.scan for entry in entries)
        if not scans:
            raise InputError(f"{self.path} holds no labels. Name a run that has some.")
        if absent := scans.keys() - set(data.train_scans):
            raise InputError(f"{self.path}: scan {min(absent)!r} is not in data.train_split. Use that run's split.")
        recorded = self._checksums()
        if must_be_checked and not scans.keys() <= recorded.keys():
            raise InputError(
                f"Nothing beside {self.path} shows that its scans are still the same. "
                "Name a run's folder with its checkpoint, or import the table into a run with query.oracle human."
            )
        recorded, reader = {scan: recorded[scan] for scan in scans if scan in recorded}, data.reader
        if min(recorded.values(), default=0) < 0 and self.files.config.exists():  # these depend on that run's settings
            reader = build(self.files.configured()["data"]["dataset"]).open(data.root)
        reader.require_unchanged(recorded, data.checksums(), self.path)
        return entries

    def _checksums(self) -> dict[str, int]:
        if self.files.answers.is_file():
            return AnswerStore(self.files.answers).checksums()
        if self.files.checkpoint.is_file():
            return recorded_places(checkpoints.read(self.files.checkpoint)["ActiveDataModule"]["surveys"]["training"])
        return {}

    def _answers(self, label_of: dict[str, int]) -> Iterator[Entry]:
        store = AnswerStore(self.path)
        names = [*store.classes, "", "ignore"]
        labels_here = np.array([label_of.get(name_key(name), NO_ANSWER) for name in names])
        asked = [(request.round, request.scan, request.points, request.labels) for request in store.requests()]
        for number, scan, points, labels in [*asked, *((GIVEN, *given[:3]) for given in store.given())]:
            points, labels = points[labels != NO_ANSWER], labels[labels != NO_ANSWER]
            if len(unknown := labels[labels_here[labels] == NO_ANSWER]):
                raise InputError(f"{self.path}: class {names[unknown[0]]!r} is not the data set's. Add the class.")
            if len(points):
                yield Entry(number, scan, points, labels_here[labels])

    def _picks(self, label_of: dict[str, int]) -> Iterator[Entry]:
        found: dict[str, dict[int, tuple[int, int]]] = defaultdict(dict)
        for line, (number, scan, point, name) in read_table(self.path, ("round", "scan", "point", "label")):
            if name_key(name) not in label_of:
                raise InputError(f"{self.path}, line {line}: class {name!r} is not the data set's. Add the class.")
            if (row := whole_number(point, "point", self.path, line)) in found[scan]:
                raise InputError(f"{self.path}, line {line}: point {row} of {scan} is there twice. Remove one.")
            found[scan][row] = (
                whole_number(number, "round", self.path, line) if number else GIVEN,
                label_of[name_key(name)],
            )
        for scan, of_point in found.items():
            points, (rounds, labels) = np.array(list(of_point)), np.array(list(of_point.values())).T
            for number in np.unique(rounds).tolist():
                yield Entry(number, scan, points[rounds == number], labels[rounds == number])
