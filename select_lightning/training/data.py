"""The scans, and which of their points are labelled."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any
from weakref import WeakSet

import torch
from lightning.pytorch import LightningDataModule

from select_lightning.core.errors import InputError, require
from select_lightning.core.keys import MAX_SCANS_PER_BATCH
from select_lightning.core.progress import Progress, silent
from select_lightning.core.scan import IGNORE, Batch
from select_lightning.core.seeds import generator_for, shuffled
from select_lightning.datasets import Dataset, SemanticPOSS
from select_lightning.datasets.simulator import simulate
from select_lightning.labels import LabelTable
from select_lightning.training import staging
from select_lightning.training.augmentation import Augmentation
from select_lightning.training.loader import BatchReader, ScanLoader
from select_lightning.training.ranks import Ranks
from select_lightning.training.survey import Survey

SIMULATED_ROOT = Path("data", "simulated")


class ActiveDataModule(LightningDataModule):
    """Serves training scans with only the labels bought so far, and validation scans with all of theirs."""

    def __init__(
        self,
        root: str | Path | None = None,
        dataset: Dataset | None = None,
        voxel_size: float = 0.05,
        batch_size: int = 4,
        num_workers: int = 4,
        train_split: list[int | str] | None = None,
        val_split: list[int | str] | None = None,
        augmentation: Augmentation = Augmentation(),  # noqa: B008 - frozen
    ) -> None:
        """
        Args:
            root: The download. Unset, simulated scans are written to data/simulated and read from there.
            dataset: SemanticPOSS or SemanticKITTI.
            voxel_size: The edge of the network's grid, in metres.
            batch_size: Scans in a batch.
            num_workers: Processes that read files.
            train_split: The sequences to train on; the official ones if unset.
            val_split: The sequences to validate on; the official ones if unset, and no validation if empty.
            augmentation: How training scans are moved.
        """
        super().__init__()
        self.dataset = dataset or SemanticPOSS()
        require(root is not None or isinstance(self.dataset, SemanticPOSS), "data.root", root, "the download's folder")
        require(0 < voxel_size <= 100, "data.voxel_size", voxel_size, "above 0 and at most 100 metres")
        require(1 <= batch_size <= MAX_SCANS_PER_BATCH, "data.batch_size", batch_size, f"1 to {MAX_SCANS_PER_BATCH}")
        require(num_workers >= 0, "data.num_workers", num_workers, "0 or more")
        require(train_split is None or len(train_split) > 0, "data.train_split", train_split, "a list of sequences")
        self.root = SIMULATED_ROOT if root is None else Path(root).expanduser()
        self.voxel_size, self.batch_size, self.num_workers = voxel_size, batch_size, num_workers
        self.train_split = self.dataset.parts(self.dataset.train_split if train_split is None else train_split)
        self.val_split = self.dataset.parts(self.dataset.val_split if val_split is None else val_split)
        self.augmentation = augmentation
        self.seed = int(os.environ.get("PL_GLOBAL_SEED", 0))  # where seed_everything leaves it
        self.progress: Progress = silent
        self._simulates = root is None
        self._surveys: dict[str, Survey] = {}
        self._loaders: WeakSet[ScanLoader] = WeakSet()

    @property
    def classes(self) -> list[str]:
        return self.dataset.classes

    @property
    def ranks(self) -> Ranks:
        return Ranks.of(self.trainer)

    @property
    def train_points(self) -> int:
        return self._surveys["training"].points

    def prepare_data(self) -> None:
        if self._simulates and not any(self.root.glob("*")):
            simulate(self.root)

    def setup(self, stage: str) -> None:
        """Find and check the files that `stage` needs, once."""
        if "validation" not in self._surveys:
            self.reader = self.dataset.open(self.root)
            self.val_scans = self.reader.index(self.val_split, "data.val_split")
        if stage == "fit" and "training" not in self._surveys:
            self.train_scans = self.reader.index(self.train_split, "data.train_split")
            if shared := sorted(set(self.train_scans) & set(self.val_scans)):
                raise InputError(f"Scan {shared[0]} is in both data.train_split and data.val_split. Keep them apart.")
            self._survey("training", self.train_scans)
            self.labels = LabelTable(self.train_scans)
        if "validation" not in self._surveys:
            self._survey("validation", self.val_scans)

    def teardown(self, stage: str) -> None:
        for loader in self._loaders:
            loader.stop_workers()

    def on_exception(self, exception: BaseException) -> None:
        self.teardown("fit")

    def require_fits(self, edge: float, key: str) -> None:
        for survey in self._surveys.values():
            survey.require_fits(edge, key)

    def train_dataloader(self) -> ScanLoader:
        def order() -> list[str]:
            return self.ranks.equal_share(shuffled(self.train_scans, self.seed, "order", self._epoch))

        return self._loader(order, self._for_training)

    def val_dataloader(self) -> ScanLoader | list[ScanLoader]:
        if not self.val_scans:
            return []
        if own := self.ranks.share(self.val_scans):
            return self._loader(lambda: own, lambda batch: batch, with_truth=True)
        # A rank without a batch would leave the others waiting, so it gets one that counts for nothing.
        return self._loader(
            lambda: self.val_scans[:1], lambda batch: replace(batch, labels=torch.full(batch.sizes, IGNORE))
        )

    def pool_dataloader(self, scans: list[str]) -> ScanLoader:
        """Un-augmented training scans in the given order, with the labels bought so far."""
        return self._loader(lambda: scans, self._with_bought_labels)

    def transfer_batch_to_device(self, batch: Batch, device: torch.device, dataloader_idx: int) -> Batch:
        return staging.stage(batch, device)

    def read(self, scan: str) -> Batch:
        """One un-augmented scan, with the labels that its split may show."""
        if scan in self.val_scans:
            return BatchReader(self.reader, self.voxel_size, with_truth=True).read([scan])
        return self._with_bought_labels(BatchReader(self.reader, self.voxel_size).read([scan]))

    def state_dict(self) -> dict[str, Any]:
        if "training" not in self._surveys:
            return {}
        surveys = {split: survey.state_dict() for split, survey in self._surveys.items()}
        return {"seed": self.seed, "surveys": surveys, "labels": self.labels.state_dict()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if "training" not in self._surveys or (self.trainer and self.trainer.state.fn != "fit"):
            return  # a model may be validated on any scans
        found = [text for name, now in self._surveys.items() for text in now.differences(state_dict["surveys"][name])]
        if found:
            raise InputError(
                f"The data in {self.root} differ from the checkpoint's: {'; '.join(found)}. "
                "Restore them, or start a new run."
            )
        self.seed = state_dict["seed"]
        self.labels.load_state_dict(state_dict["labels"])

    @property
    def _epoch(self) -> int:
        return self.trainer.current_epoch if self.trainer else 0

    def _survey(self, split: str, scans: list[str]) -> None:
        survey = Survey.take(split, self.reader, scans, self.num_workers, self.progress)
        survey.require_fits(self.voxel_size, "data.voxel_size")
        self._surveys[split] = survey

    def _loader(
        self, order: Callable[[], list[str]], finish: Callable[[Batch], Batch], with_truth: bool = False
    ) -> ScanLoader:
        reader = BatchReader(self.reader, self.voxel_size, with_truth)
        self._loaders.add(loader := ScanLoader(reader, order, finish, self.batch_size, self.num_workers))
        return loader

    def _with_bought_labels(self, batch: Batch) -> Batch:
        labelled, labels = self.labels.of_batch(batch)
        return replace(batch, labelled=labelled, labels=labels)

    def _for_training(self, batch: Batch) -> Batch:
        if not len(self.labels):
            raise InputError("No point is labelled. Add an ActiveQueryCallback to the Trainer's callbacks.")
        labelled, labels = self.labels.of_batch(batch)
        useful = labels != IGNORE
        motion = [self.augmentation.draw(generator_for(self.seed, "motion", self._epoch, scan)) for scan in batch.scans]
        return replace(batch, labelled=labelled[useful], labels=labels[useful], motion=torch.stack(motion))


def data_of(trainer: object) -> ActiveDataModule:
    """The data module that a Trainer is running with."""
    data = getattr(trainer, "datamodule", None)
    if not isinstance(data, ActiveDataModule):
        raise InputError("Pass an ActiveDataModule to the Trainer, as in trainer.fit(model, datamodule=data).")
    return data
