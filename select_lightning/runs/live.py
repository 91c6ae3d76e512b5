"""The callback that keeps a run going beside the labelling page."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from lightning.pytorch import Callback, LightningModule, Trainer

from select_lightning.active import ActiveQueryCallback, Round
from select_lightning.core.errors import InputError
from select_lightning.core.progress import Advance
from select_lightning.core.scan import IGNORE
from select_lightning.data.module import data_of
from select_lightning.io.live_files import PREDICTED, Activity, LiveFiles
from select_lightning.labels.answers.store import AnswerStore
from select_lightning.runs.folder import RunFolder
from select_lightning.training.inference import predicting
from select_lightning.training.module import module_of

OPEN_FOR_EACH_PERSON, PAUSE = 10, 0.1
"""The next round is picked when so few questions are left, so that nobody waits for it."""


class Reporter:
    """Tells the page what the trainer is doing."""

    def __init__(self, files: LiveFiles) -> None:
        self.files, self.asks_more = files, True
        self._told, self._when = Activity(""), 0.0

    def tell(self, doing: str, done: int = 0, total: int = 0) -> None:
        now = Activity(doing, done, total, self.asks_more)
        if now != self._told and (doing != self._told.doing or time.monotonic() > self._when + 0.5):
            self.files.tell(now)
            self._told, self._when = now, time.monotonic()

    @contextmanager
    def progress(self, description: str, total: int, completed: int = 0) -> Iterator[Advance]:
        def advance(count: int) -> None:
            nonlocal completed
            self.tell(description, completed := completed + count, total)

        advance(0)
        yield advance


class Live(Callback):
    """It holds the Trainer before its first step while people label.

    A run whose rounds all come before training learns from every answer, and asks until somebody presses Finish.
    Any other goes on to its next round once the open questions are answered.
    """

    def __init__(
        self, query: ActiveQueryCallback, folder: RunFolder, config: dict[str, Any], reporter: Reporter
    ) -> None:
        self.query, self.folder, self.config, self.reporter = query, folder, config, reporter
        self.files, self.store, self.is_quick = reporter.files, AnswerStore(folder.answers), not query.every_n_epochs
        self.threads = torch.get_num_threads()
        self._predicted, self._divided = dict[str, str](), set[str]()
        self._learnt = ""
        """The version of the answers that the model knows. `_predicted` has that of each scan's prediction."""

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        query = self.query
        with self.folder.claim():
            if self.is_quick:  # it starts without a checkpoint, and the store has all that the rounds left
                query.history += [Round(number, 0, 0, 0) for number in range(len(query.history), self.store.rounds)]
            torch.set_num_threads(max(1, self.threads - 1))  # the page needs a core
            while not (is_finishing := self.files.wishes().finish) and not self._round_is_answered(trainer):
                self._work(trainer)
            torch.set_num_threads(self.threads)
            if query.is_finished(trainer):
                return
            query.take_answers(trainer)
            if query.waiting:
                raise InputError("No point has a class yet, so there is nothing to learn from. Answer some questions.")
            if is_finishing:
                query.rounds = len(query.history) - 1
            if self.is_quick:
                self.config["query"]["rounds"] = query.rounds
                self.folder.set_checkpoint_aside()
                self.folder.write_config(self.config)
            trainer.should_stop = False

    def on_train_batch_end(self, trainer: Trainer, *args: Any) -> None:
        self.reporter.tell("Training the network", trainer.global_step, int(trainer.estimated_stepping_batches))

    def _round_is_answered(self, trainer: Trainer) -> bool:
        if self.is_quick or self.query.is_finished(trainer) or self.store.progress()[0]:
            return False
        return any(label != IGNORE for _, label in self.store.totals())

    def _work(self, trainer: Trainer) -> None:
        """What people wait for comes first: the scans that they see, then questions, and then one other scan."""
        query, data, wishes = self.query, data_of(trainer), self.files.wishes()
        if self.is_quick and (version := self.store.version()) != self._learnt:
            self.reporter.tell("Learning")
            query.take_answers(trainer)
            self._learnt = version
        self.reporter.asks_more = (
            bool(query.history[-1].voxels and query.answers(trainer) > 0 and query.allowance(trainer, data) > 0)
            if self.is_quick
            else not query.is_finished(trainer)
        )
        is_short = self.store.progress()[0] <= OPEN_FOR_EACH_PERSON * wishes.people * data.has_labels_to_train_on
        if self.is_quick and self.reporter.asks_more and is_short:
            query.run_round(trainer, epochs_done=0)
        seen = [scan for scan in wishes.scans if self._predicted.get(scan) != self._learnt]
        others = [scan for scan in data.train_scans if data.labels.count(scan) and scan not in seen]
        others = [scan for scan in others if self._predicted.get(scan) != self._learnt]
        for scan in [*seen, *sorted(others, key=lambda scan: self.files.saved_at("predicted", scan))[:1]]:
            self._publish(trainer, scan)
        if not (seen or others):
            self.reporter.tell("Up to date")
            time.sleep(PAUSE)

    def _publish(self, trainer: Trainer, scan: str) -> None:
        data, parts, units, count = data_of(trainer), [], [], 0
        has_model = data.has_labels_to_train_on if self.is_quick else self.query.epochs_done > 0
        found = data.splits["training"]
        tiles = found.tiles([scan])
        with predicting(module_of(trainer)) as predictor, self.reporter.progress("Predicting", len(tiles)) as advance:
            for batch in (found.source.batch([tile]) for tile in tiles):
                rows = torch.arange(len(batch.xyz)) if batch.raw_index is None else batch.raw_index
                if scan not in self._divided:
                    divided = self.query.unit.divide(batch)
                    units.append((rows[divided.points].int(), (divided.voxel_of_member + count).int()))
                    count += len(divided)
                if has_model:
                    logits, sites = predictor.for_queries.logits(batch)
                    (confidence, labels), inside = logits.softmax(dim=1).max(dim=1), ~batch.in_margin(batch.xyz)
                    of_site = np.rec.fromarrays([labels.numpy(), 255 * confidence.numpy()], PREDICTED)
                    parts.append((rows[inside].int(), of_site[sites[inside].numpy()]))
                advance(1)
        for kind, pieces, blank in (("units", units, np.int32(-1)), ("predicted", parts, np.array((-1, 0), PREDICTED))):
            if pieces:
                whole = np.full(max(int(rows.max()) for rows, _ in pieces if len(rows)) + 1, blank)
                for rows, values in pieces:
                    whole[rows.numpy()] = values
                self.files.save(kind, scan, whole)
        self._predicted[scan] = self._learnt
        self._divided.add(scan)
