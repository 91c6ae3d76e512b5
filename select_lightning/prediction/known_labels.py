"""The labels that a run has for its training scans. They stand over the model's guess."""

from pathlib import Path
from typing import Any

import numpy as np

from select_lightning.core.scan import IGNORE, Scan
from select_lightning.core.words import name_key
from select_lightning.data.split import recorded_places
from select_lightning.io.run_files import RunFiles
from select_lightning.labels.answers.database import Ints
from select_lightning.labels.answers.store import AnswerStore
from select_lightning.labels.table import LabelTable


class KnownLabels:
    """From the answers beside the checkpoint, which are the latest, or else from the checkpoint itself."""

    def __init__(self, checkpoint: dict[str, Any], path: Path) -> None:
        data, answers = checkpoint["ActiveDataModule"], RunFiles(path.absolute().parent.parent).answers
        self._store = AnswerStore(answers) if answers.is_file() else None
        places = self._store.checksums() if self._store else recorded_places(data["surveys"]["training"])
        self._scan_of = {checksum: scan for scan, checksum in places.items()}
        self._table = LabelTable(data["surveys"]["training"]["scans"])
        if self._store:
            label_of = self._store.label_of_name()
            in_model = {label_of.get(name_key(name)): label for label, name in enumerate(data["classes"])}
            self._label_here = np.array([in_model.get(label, IGNORE) for label in range(len(self._store.classes) + 2)])
        else:
            self._table.load_state_dict(data["labels"])

    def of(self, scan: Scan) -> tuple[Ints, Ints]:
        """Rows and their classes. A scan is known by its points, whatever its file is called."""
        name = self._scan_of.get(scan.place_checksum())
        if name is None and (earlier := self._scan_of.get(~scan.checksum())) and Path(earlier).name in scan.id:
            name = earlier
        if name is None:
            return np.zeros(0, int), np.zeros(0, int)
        if self._store:
            points, labels = self._store.labels_of(name)
            labels = self._label_here[labels]
        else:
            points, labels = (values.numpy() for values in self._table.of_scan(name))
        return points[labels != IGNORE], labels[labels != IGNORE]
