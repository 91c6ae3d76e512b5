"""The oracle that takes days: requests go into the answer store, and the run's labels are read back from it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from select_lightning.active.round import Round
from select_lightning.answers.database import CANNOT_TELL, NO_ANSWER, Ints
from select_lightning.answers.merging import OTHER_RUN, SCAN_FILES, Labels
from select_lightning.answers.store import AnswerStore, Request
from select_lightning.core.errors import InputError, require
from select_lightning.core.scan import IGNORE, Pick
from select_lightning.labels import LabelTable
from select_lightning.labels.table import GIVEN, Entry
from select_lightning.training import ActiveDataModule
from select_lightning.training.inference import Predictor


@dataclass(frozen=True)
class People:
    """The first process alone touches the store."""

    store: AnswerStore
    data: ActiveDataModule

    def describe_run(self, rounds: int) -> None:
        """Tell the store today's classes and scans. Refuses a change that would spoil its labels."""
        store, data, checksums = self.store, self.data, self.data.surveys["training"].checksums()
        if store.rounds < rounds:
            raise InputError(
                f"{store.path} is missing, or lacks round {rounds - 1}. Copy it there from the run that asked."
            )
        in_use = store.checksums(in_use=True) if store.path.exists() else {}
        if absent := in_use.keys() - checksums.keys():
            raise InputError(
                f"{store.path} has answers for scan {min(absent)}, which is not in data.train_split. Restore it."
            )
        data.reader.require_unchanged(in_use, checksums, store.path)
        store.describe(data.classes, checksums, data.root)

    def take_from_files(self) -> None:
        def labelled() -> Iterator[Labels]:
            for scan in filter(reader.has_labels, self.data.train_scans):
                points, truth = reader.with_truth(scan)
                self.data.surveys["training"].require_a_label_a_row(points, truth)
                rows = points.rows[truth[points.rows] != IGNORE]
                yield Labels(scan, rows.numpy(), truth[rows].numpy(), SCAN_FILES)

        reader = self.data.reader
        self.store.take_in(labelled(), "the scans' files")

    def take_from_run(self, entries: Sequence[Entry]) -> None:
        of_scan: dict[str, list[Entry]] = {}
        for entry in entries:
            of_scan.setdefault(entry.scan, []).append(entry)
        joined = (
            Labels(
                scan,
                np.concatenate([one.points for one in own]),
                np.concatenate([one.labels for one in own]),
                OTHER_RUN,
            )
            for scan, own in of_scan.items()
        )
        self.store.take_in(joined, "another run")

    def ask(self, number: int, picks: Sequence[Pick], predictor: Predictor | None) -> None:
        if self.data.ranks.own:
            return
        guesses = self._guesses(picks, predictor) if predictor else [None] * len(picks)
        requests = (
            Request(0, number, pick.scan, pick.points.numpy(), np.full(len(pick.points), NO_ANSWER), guessed)
            for pick, guessed in zip(picks, guesses, strict=True)
        )
        self.store.ask(number, requests)
        self.take_from_run(
            [
                Entry(number, pick.scan, pick.points.numpy(), pick.answers.numpy())
                for pick in picks
                if pick.answers is not None
            ]
        )

    def collect(self, history: list[Round], alone: bool = False) -> bool:
        """Make the run's labels those of the store, corrections included. False while the run has to wait for some."""
        read = ([], []) if self.data.ranks.own else self._read(len(history))
        requests, given = read if alone else self.data.ranks.gather(read)[0]
        answered, still_open = (
            [
                Entry(one.round, one.scan, one.points[own := (one.labels == NO_ANSWER) == is_open], one.labels[own])
                for one in requests
            ]
            for is_open in (False, True)
        )
        self.data.labels.load([*answered, *(Entry(GIVEN, *labels[:3]) for labels in given)])
        self.data.asked.load(entry._replace(labels=np.full(len(entry.points), IGNORE)) for entry in still_open)
        if not history:
            return False
        history[-1].given, total = sum(len(labels.points) for labels in given), 0
        for entry in history:
            asked, known = ([one for one in own if one.round == entry.number] for own in (requests, answered))
            entry.voxels, entry.points = len(asked), sum(len(one.points) for one in asked)
            entry.total_points = entry.given + (total := total + (new := sum(len(one.points) for one in known)))
            entry.mixed = sum(len(set(one.labels.tolist()) - {CANNOT_TELL}) > 1 for one in known)
        return bool(new or not asked) and (self.data.has_labels_to_train_on or not len(self.data.asked))

    def _read(self, rounds: int) -> tuple[list[Request], list[Labels]]:
        store, classes = self.store, self.data.classes
        require(classes == store.classes, "The list of classes", classes, f"that of {store.path}: {store.classes}")
        return [request for request in store.requests() if request.round < rounds], store.given()

    def _guesses(self, picks: Sequence[Pick], predictor: Predictor) -> list[Ints | None]:
        sizes = [len(pick.points) for pick in picks]
        places, guesses = LabelTable(self.data.train_scans), torch.zeros(sum(sizes), dtype=torch.long)
        places.add(0, picks, torch.arange(sum(sizes)))
        for batch in self.data.pool_dataloader(list(dict.fromkeys(pick.scan for pick in picks))):
            rows, place = places.of_batch(batch)
            guesses[place] = predictor.predict(batch)[rows]
        return [own.numpy() for own in guesses.split(sizes)]
