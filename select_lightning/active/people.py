"""The oracle that takes days: requests go into the answer store, and the run's labels are read back from it."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from select_lightning.active.round import Round, count_mixed
from select_lightning.answers.store import AnswerStore, Row
from select_lightning.core.errors import InputError, require
from select_lightning.core.scan import IGNORE, Pick
from select_lightning.labels import LabelTable
from select_lightning.training import ActiveDataModule
from select_lightning.training.inference import Predictor


@dataclass(frozen=True)
class People:
    """The first process alone touches the store."""

    store: AnswerStore
    data: ActiveDataModule

    def ask(self, number: int, picks: Sequence[Pick], predictor: Predictor | None) -> None:
        data = self.data
        if data.ranks.own:
            return
        points = [
            (request, pick, place, point)
            for request, pick in enumerate(picks, 1)
            for place, point in enumerate(pick.points.tolist())
        ]
        guesses = self._guesses(picks, predictor) if predictor else [None] * len(points)
        rows = (
            Row(request, number, pick.scan, point, guess, None if pick.answers is None else int(pick.answers[place]))
            for (request, pick, place, point), guess in zip(points, guesses, strict=True)
        )
        checksums = data.surveys["training"].checksums()
        facts = {"classes": data.classes, "root": str(data.root.absolute())}
        self.store.ask(number, rows, {pick.scan: checksums[pick.scan] for pick in picks}, facts)

    def collect(self, history: list[Round], alone: bool = False) -> bool:
        """Make the run's labels those of the store, corrections included. False while the last round has none."""
        rows = [] if self.data.ranks.own else self._rows(len(history))
        rows = rows if alone else self.data.ranks.gather(rows)[0]
        answered = [row for row in rows if row.label is not None]
        self.data.labels.load_rows((row.round, row.scan, row.point, row.label or 0) for row in answered)
        self.data.asked.load_rows((row.round, row.scan, row.point, IGNORE) for row in rows if row.label is None)
        for entry in history:
            asked, known = ([row for row in own if row.round == entry.number] for own in (rows, answered))
            entry.voxels, entry.points = len({row.request for row in asked}), len(asked)
            entry.total_points = sum(row.round <= entry.number for row in answered)
            entry.mixed = count_mixed(
                *torch.tensor([(row.request, row.label) for row in known], dtype=torch.long).view(-1, 2).T
            )
        return bool(known or not asked)

    def _rows(self, rounds: int) -> list[Row]:
        store, data = self.store, self.data
        if store.rounds < rounds:
            raise InputError(
                f"{store.path} is missing, or lacks round {rounds - 1}. Copy it there from the run that asked."
            )
        require(
            data.classes == store.classes, "The list of classes", data.classes, f"that of {store.path}: {store.classes}"
        )
        checksums = data.surveys["training"].checksums()
        if absent := set(store.checksums()) - set(checksums):
            raise InputError(
                f"{store.path} asked about scan {min(absent)}, which is not in data.train_split. Restore it."
            )
        store.require_unchanged(checksums)
        return [row for row in store.rows() if row.round < rounds]

    def _guesses(self, picks: Sequence[Pick], predictor: Predictor) -> list[int | None]:
        total = sum(len(pick.points) for pick in picks)
        places, guesses = LabelTable(self.data.train_scans), torch.zeros(total, dtype=torch.long)
        places.add(0, picks, torch.arange(total))
        for batch in self.data.pool_dataloader(list(dict.fromkeys(pick.scan for pick in picks))):
            rows, place = places.of_batch(batch)
            guesses[place] = predictor.predict(batch)[rows]
        return list(guesses.tolist())
