"""The oracle that takes days: requests go into the answer store, and the run's labels are read back from it."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch

from select_lightning.active.oracle import Oracle
from select_lightning.active.other_run import OtherRun
from select_lightning.active.round import Round
from select_lightning.core.errors import InputError, require
from select_lightning.core.scan import IGNORE, Pick
from select_lightning.data import ActiveDataModule
from select_lightning.data.ranks import Ranks
from select_lightning.labels.answers.database import CANNOT_TELL, NO_ANSWER, Ints
from select_lightning.labels.answers.merging import OTHER_RUN, SCAN_FILES, Labels
from select_lightning.labels.answers.store import AnswerStore, Request
from select_lightning.labels.table import GIVEN, Entry, LabelTable
from select_lightning.training.inference import Predictor


class People(Oracle):
    """The first process alone touches the store."""

    def __init__(
        self, data: ActiveDataModule, store: AnswerStore, answers_from: str | None, labels_from_files: bool
    ) -> None:
        super().__init__(data)
        expected = "false without data.dataset.label_field or label_file"
        require(data.dataset.has_labels or not labels_from_files, "query.labels_from_files", True, expected)
        self.store, self.answers_from, self.labels_from_files = store, answers_from, labels_from_files

    def prepare_first_round(self, picks_afresh: bool) -> None:
        self.data.require_no_twins()  # nobody should label for a run that cannot go on
        self._describe_run(rounds=0)
        if self.labels_from_files and picks_afresh:
            self._take_from_files()
            self._collect([], Ranks())

    def ask(self, history: list[Round], picks: Sequence[Pick], given: Sequence[Entry], predictor: Predictor) -> bool:
        number, ranks = history[-1].number, self.data.ranks if history[1:] else Ranks()
        with ranks.waiting_for_first():
            if not ranks.rank:
                guesses = self._guesses(picks, predictor) if number else [None] * len(picks)
                requests = (
                    Request(0, number, pick.scan, pick.points.numpy(), np.zeros(0, int), guessed, pick.is_spot_check)
                    for pick, guessed in zip(picks, guesses, strict=True)
                )
                self.store.ask(number, requests)
                known = (
                    Entry(number, pick.scan, pick.points.numpy(), pick.answers.numpy())
                    for pick in picks
                    if pick.answers is not None
                )
                self._take_from_run([*known, *given])
        return self._collect(history, ranks)

    def collect(self, history: list[Round]) -> bool:
        return self._collect(history, self.data.ranks)

    def catch_up(self, history: list[Round], is_finished: bool) -> bool:
        """A finished run stays as it was trained, though the store learns its classes and scans."""
        with self.data.ranks.waiting_for_first():
            if not self.data.ranks.rank:
                other_run = OtherRun.at(self.answers_from) if self.answers_from else None
                was_read = self.store.path.exists() and self.store.has_answers_from(OTHER_RUN)
                is_there = other_run and (other_run.path.exists() or not was_read)
                entries = other_run.labels(self.data, must_be_checked=True) if other_run and is_there else []
                self._describe_run(len(history))
                self._take_from_run(entries)
                if self.labels_from_files:
                    self._take_from_files()
        return is_finished or self._collect(history, self.data.ranks)

    def _describe_run(self, rounds: int) -> None:
        """Tell the store today's classes and scans. Refuses a change that would spoil its labels."""
        store, data, checksums = self.store, self.data, self.data.checksums()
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

    def _take_from_files(self) -> None:
        def labelled() -> Iterator[Labels]:
            for scan in filter(reader.has_labels, self.data.train_scans):
                points, truth = reader.with_truth(scan)
                self.data.splits["training"].require_a_label_a_row(points, truth)
                rows = points.rows[truth[points.rows] != IGNORE]
                yield Labels(scan, rows.numpy(), truth[rows].numpy(), SCAN_FILES)

        reader = self.data.reader
        self.store.take_in(labelled(), "the scans' files")

    def _take_from_run(self, entries: Sequence[Entry]) -> None:
        of_scan: dict[str, list[Entry]] = {}
        for entry in entries:
            of_scan.setdefault(entry.scan, []).append(entry)
        joined = (
            Labels(
                scan,
                np.concatenate([one.points for one in in_scan]),
                np.concatenate([one.labels for one in in_scan]),
                OTHER_RUN,
            )
            for scan, in_scan in of_scan.items()
        )
        self.store.take_in(joined, "another run")

    def _collect(self, history: list[Round], ranks: Ranks) -> bool:
        """Make the run's labels those of the store, corrections included. False while the run has to wait for some."""
        requests, given = ranks.gather(([], []) if ranks.rank else self._read(len(history)))[0]
        answered, still_open = (
            [
                Entry(
                    one.round, one.scan, one.points[chosen := (one.labels == NO_ANSWER) == is_open], one.labels[chosen]
                )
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
            asked, known = ([one for one in chosen if one.round == entry.number] for chosen in (requests, answered))
            entry.voxels, entry.points = len(asked), sum(len(one.points) for one in asked)
            entry.total_points = entry.given + (total := total + (new := sum(len(one.points) for one in known)))
            entry.unanswered = sum(not len(one.points) for one in known)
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
            guesses[place] = predictor.for_queries.predict(batch)[rows]
        return [guessed.numpy() for guessed in guesses.split(sizes)]
