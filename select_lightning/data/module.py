"""The scans, and which of their points are labelled."""

import math
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Literal
from weakref import WeakSet

import torch
from lightning.pytorch import LightningDataModule

from select_lightning.core.classes import class_changes, match_classes
from select_lightning.core.described import Described
from select_lightning.core.errors import InputError, require, require_between
from select_lightning.core.keys import MAX_SCANS_PER_BATCH
from select_lightning.core.limits import MAX_SCANS
from select_lightning.core.parallel import in_batches
from select_lightning.core.progress import Progress, silent
from select_lightning.core.scan import IGNORE, Batch
from select_lightning.core.tile import Tile
from select_lightning.data import staging
from select_lightning.data.augmentation import Augmentation
from select_lightning.data.feed import Feed
from select_lightning.data.files import FileLoader, ScanFile
from select_lightning.data.loader import ScanLoader
from select_lightning.data.ranks import Ranks
from select_lightning.data.source import Tiler, TileSource
from select_lightning.data.split import Split
from select_lightning.datasets import Dataset, SemanticPOSS
from select_lightning.datasets.calibration import Calibration
from select_lightning.datasets.dataset import REST
from select_lightning.datasets.simulator import simulate
from select_lightning.geometry.clusters import MAX_CLUSTERS
from select_lightning.geometry.shape import feature_count
from select_lightning.geometry.units import Unit
from select_lightning.io.cloud import RGB
from select_lightning.labels.table import LabelTable

SIMULATED_ROOT = Path("data", "simulated")
_SPLITS_OF_STAGE = {"fit": ("validation", "training"), "validate": ("validation",), "test": ("test",)}
_KEY_OF_SPLIT = {"training": "train_split", "validation": "val_split", "test": "test_split"}


class ActiveDataModule(Described, LightningDataModule):
    """Serves training scans with only the labels bought so far, and validation scans with all of theirs."""

    def __init__(
        self,
        root: str | Path | None = None,
        dataset: Dataset | None = None,
        voxel_size: float = 0.05,
        batch_size: int = 4,
        num_workers: int = 4,
        train_split: list[str | int] | None = None,
        val_split: list[str | int] | None = None,
        augmentation: Augmentation = Augmentation(),  # noqa: B008 - frozen
        test_split: list[str | int] | None = None,
        tile_sites: int = 250_000,
        subsample: float | None = None,
        steps_per_epoch: int | None = None,
        propagate_over: int | Literal["auto"] | None = "auto",
        shape_cell: float | None = None,
    ) -> None:
        """
        Args:
            root: The download. Unset, simulated scans are written to data/simulated and read from there.
            dataset: SemanticPOSS, SemanticKITTI, NuScenes, S3DIS, ScanNet, or Custom for your own scans.
            voxel_size: The edge of the network's grid, in metres.
            batch_size: Scans in a batch.
            num_workers: Processes that read files.
            train_split: The sequences, scenes, areas or folders to train on; the official ones if unset.
            val_split: Those to validate on; the official ones if unset, and no validation if empty.
            augmentation: How training scans are moved.
            test_split: Those that the test command scores; `val_split` if unset.
            tile_sites: A scan that fills more cells of the grid than this is cut into tiles.
            subsample: Train and query on one point for each cell of this size, in metres. Scores count all points.
            steps_per_epoch: Measures epochs, and so rounds, in steps. Unset, an epoch is one pass over the scans.
            propagate_over: Also train on labels spread over this many clusters a scan. `auto` is up to the strategy.
            shape_cell: The network reads features of the shape round each cell of this size, in metres.
        """
        super().__init__()
        self.dataset = dataset or SemanticPOSS()
        require(root is not None or isinstance(self.dataset, SemanticPOSS), "data.root", root, "the download's folder")
        require(0 < voxel_size <= 100, "data.voxel_size", voxel_size, "above 0 and at most 100 metres")
        require_between("data.batch_size", batch_size, 1, MAX_SCANS_PER_BATCH)
        require_between("data.num_workers", num_workers, 0)
        require_between("data.tile_sites", tile_sites, 100)
        require_between("data.shape_cell", shape_cell, 0.005, 100)
        require_between("data.subsample", subsample, 0.001, 100)
        require_between("data.steps_per_epoch", steps_per_epoch, 1, 1_000_000)
        require_between("data.propagate_over", None if propagate_over == "auto" else propagate_over, 1, MAX_CLUSTERS)
        require(train_split is None or len(train_split) > 0, "data.train_split", train_split, "a list of parts")
        can_distort = tuple(self.dataset.attributes) == RGB or not augmentation.indoor
        require(can_distort, "data.augmentation.indoor", True, "false unless the attributes are rgb")
        self.steps_per_epoch, self.propagate_over = steps_per_epoch, propagate_over
        self.root = SIMULATED_ROOT if root is None else Path(root).expanduser()
        self.voxel_size, self.batch_size, self.num_workers = voxel_size, batch_size, num_workers
        self.train_split = self.dataset.parts(self.dataset.train_split if train_split is None else train_split)
        self.val_split = self.dataset.parts(self.dataset.val_split if val_split is None else val_split)
        self.test_split = self.val_split if test_split is None else self.dataset.parts(test_split)
        self.augmentation, self.subsample = augmentation, subsample
        self.tiler = Tiler(self.dataset, voxel_size, tile_sites, shape_cell=shape_cell)
        self.seed = int(os.environ.get("PL_GLOBAL_SEED", 0))  # where seed_everything leaves it
        self.progress: Progress = silent
        self.files_to_predict: list[Path] | None = None
        """What `Trainer.predict` labels; the scans of `test_split` if unset."""
        self.growth: list[str] = []
        """How the scans and classes differ from those of the checkpoint that was loaded, in words."""
        self._simulates = root is None
        self.splits: dict[str, Split] = {}
        self._loaders: WeakSet[ScanLoader] = WeakSet()

    @property
    def classes(self) -> list[str]:
        return self.dataset.classes

    @property
    def ranks(self) -> Ranks:
        return Ranks.of(self.trainer)

    @property
    def in_channels(self) -> int:
        return feature_count(len(self.dataset.attributes)) if self.tiler.shape_cell else len(self.dataset.input_scales)

    @property
    def train_scans(self) -> list[str]:
        return self.splits["training"].scans

    @property
    def val_scans(self) -> list[str]:
        return self.splits["validation"].scans

    @property
    def train_points(self) -> int:
        return self.splits["training"].points

    @property
    def has_labels_to_train_on(self) -> bool:
        return bool(self.labels.class_counts(len(self.classes)).any()) or self.reveals_everything

    @property
    def reveals_everything(self) -> bool:
        return self.splits["training"].source.reveals_truth

    def prepare_data(self) -> None:
        if self._simulates and self.files_to_predict is None and not any(self.root.glob("*")):
            simulate(self.root)

    def setup(self, stage: str) -> None:
        """Find the files that `stage` needs and check their sizes, once. Only a few are read."""
        for split in self.index(stage) if stage != "predict" else ():
            if split != "training":
                self.require_truth(split, "set that split to [].")

    def require_truth(self, split: str, other_remedy: str) -> None:
        found = self.splits[split]
        if found.scans and not self.dataset.has_labels:
            raise InputError(
                f"The {split} scans have no labels. Say where they are with data.dataset.label_field or label_file. "
                f"Or: {other_remedy}"
            )
        for scan in found.scans if not found.summaries else ():
            self.reader.verify(scan)

    def index(self, stage: str) -> list[str]:
        """Returns the splits that were new."""
        if not self.splits:
            self.reader = self.dataset.open(self.root)
        new = [split for split in _SPLITS_OF_STAGE[stage] if split not in self.splits]
        for split in new:
            scans, tiler = self._scans_of(split), self.tiler
            if split == "training":
                scans, tiler = self._apart_from_validation(scans), replace(tiler, subsample=self.subsample)
                self.reader.calibrate(scans)
            source = TileSource(self.reader, tiler, reveals_truth=split != "training")
            self.splits[split] = Split(
                split,
                scans,
                source,
                self.dataset.has_labels,
                max(self.num_workers, torch.get_num_threads() * bool(tiler.shape_cell)),
                self.progress,
            )
        if "training" in new:
            self.labels, self.pseudo_labels = LabelTable(self.train_scans), LabelTable(self.train_scans)
            self.asked = LabelTable(self.train_scans)
            """Points that people have yet to answer."""
            self.feed = Feed(self.splits["training"], self.labels, self.pseudo_labels, self.augmentation)
        return new

    def expect_queries(self, unit: Unit, reads_truth: bool) -> None:
        """What the first read of the training scans has to check."""
        self.splits["training"].allow_queries(unit)
        self.splits["training"].reads_truth &= reads_truth

    def reveal_everything(self) -> None:
        """Full supervision: training batches carry every label, and the table stays empty."""
        found = self.splits["training"]
        if not found.source.reveals_truth:
            found.source, found.summaries = replace(found.source, reveals_truth=True), {}

    def teardown(self, stage: str) -> None:
        for loader in self._loaders:
            loader.stop_workers()

    def on_exception(self, exception: BaseException) -> None:
        self.teardown("fit")

    def train_dataloader(self) -> ScanLoader:
        def order() -> list[Tile]:
            length = self.steps_per_epoch and self.steps_per_epoch * self.batch_size * self.ranks.count
            return self.ranks.equal_share(self.feed.order(self.seed, self._epoch, length))

        source = self.splits["training"].source
        return self._loader(source, order, lambda batch: self.feed.finish(batch, self.seed, self._epoch))

    def val_dataloader(self) -> ScanLoader | list[ScanLoader]:
        return self._scoring_loader("validation")

    def test_dataloader(self) -> ScanLoader | list[ScanLoader]:
        return self._scoring_loader("test")

    def predict_dataloader(self) -> FileLoader:
        if (paths := self.files_to_predict) is None:
            reader = self.dataset.open(self.root)
            paths = [reader.path(scan) for scan in reader.index(self.test_split or self.train_split, "data.test_split")]
        return FileLoader(self.dataset, self.ranks.share(paths))

    def pool_dataloader(self, scans: list[str], ranks: Ranks = Ranks()) -> ScanLoader:  # noqa: B008 - frozen
        """A rank's batches of un-augmented training scans, in the given order, with the labels bought so far."""
        batches = list(in_batches(self.splits["training"].tiles(scans), self.batch_size))
        share = [tile for batch in ranks.share(batches) for tile in batch]
        return self._loader(self.splits["training"].source, lambda: share, self._with_bought_labels)

    def first_read(self, scans: list[str]) -> Iterator[Batch]:
        """The same batches, from the read that checks the files."""
        if len(self.splits["training"].summaries) == len(self.train_scans):
            yield from self.pool_dataloader(scans)
            return
        for parts in in_batches(self.splits["training"].walk(scans), self.batch_size):
            yield self._with_bought_labels(Batch.of(parts, self.voxel_size))

    def transfer_batch_to_device(
        self, batch: Batch | ScanFile, device: torch.device, dataloader_idx: int
    ) -> Batch | ScanFile:
        return staging.stage(batch, device) if isinstance(batch, Batch) else batch

    def read(self, scan: str, tile: Tile | None = None) -> Batch:
        """One un-augmented scan, or one of its tiles, with the labels that its split may show."""
        if scan in self.val_scans:
            found = self.splits["validation"]
            return found.source.batch(found.tiles([scan])[:1])
        return self._with_bought_labels(self.splits["training"].source.batch([tile or self.feed.tiles_of(scan)[0]]))

    def sampled_features(self) -> torch.Tensor:
        """Shape features of a few training scans, to tell their usual sizes."""
        scans = self.train_scans[:: -(-len(self.train_scans) // 8)]
        return torch.cat([part.cells.features[::7] for part in self.splits["training"].walk(scans) if part.cells])

    def origin_of(self, scan: str) -> tuple[float, ...]:
        """What was subtracted from a training scan's coordinates."""
        return self.splits["training"].complete()[scan].origin

    def checksums(self) -> dict[str, int]:
        """Of the training scans' points."""
        return self.splits["training"].checksums()

    def share_first_read(self) -> None:
        """The first rank has read the files and labelled round 0, and tells the others."""
        found = {} if self.ranks.rank else {name: split.complete() for name, split in self.splits.items()}
        found, labels = self.ranks.gather((found, None if self.ranks.rank else self.labels.state_dict()))[0]
        for name, summaries in found.items():
            self.splits[name].summaries = summaries
        if self.ranks.rank and labels:
            self.labels.load_state_dict(labels)

    def state_dict(self) -> dict[str, Any]:
        if "training" not in self.splits:
            return {}
        splits = {split: self.splits[split].state_dict() for split in _SPLITS_OF_STAGE["fit"]}
        return {
            "seed": self.seed,
            "classes": self.classes,
            "calibration": asdict(self.dataset.calibration),
            "surveys": splits,
            "labels": self.labels.state_dict(),
            "pseudo_labels": self.pseudo_labels.state_dict(),
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if not state_dict:
            return
        self.calibrate_as(state_dict)
        if "training" not in self.splits or (self.trainer and self.trainer.state.fn != "fit"):
            return  # a model may be validated on any scans
        scans, classes, table = state_dict["surveys"]["training"]["scans"], state_dict["classes"], state_dict["labels"]
        matched = match_classes(classes, self.classes, table["label"].unique().tolist())
        self.growth = class_changes(classes, self.classes)
        before = {} if self.ranks.rank else state_dict["surveys"]  # the first rank reads the files for all
        with self.ranks.waiting_for_first():
            for split, state in before.items():
                found, in_table = self.splits[split], {scans[number] for number in table["scan"].unique().tolist()}
                labelled = set(state["scans"]) if found.source.reveals_truth else in_table
                refused, accepted = found.differences(state, labelled, classes == self.classes)
                self.growth += accepted
                if refused:
                    raise InputError(
                        f"The data in {self.root} differ from the checkpoint's: {'; '.join(refused)}. "
                        "Restore them, or start a new run."
                    )
            if before and self.growth:
                self.require_no_twins()
        self.seed = state_dict["seed"]
        self.labels.load_state_dict(table, scans, matched)
        self.pseudo_labels.load_state_dict(state_dict["pseudo_labels"], scans, matched)

    def calibrate_as(self, state_dict: dict[str, Any]) -> None:
        """A network has to get its inputs as it did in training."""
        if (calibration := Calibration(**state_dict["calibration"])) != self.dataset.calibration:
            self.dataset.calibration = calibration
            for found in self.splits.values():
                found.summaries = {}

    def require_no_twins(self) -> None:
        """The same points under another name, in another format, order or frame."""
        training, validation = (self.splits[split].complete() for split in ("training", "validation"))
        of_size: dict[int, list[str]] = {}
        for scan, summary in validation.items():
            of_size.setdefault(summary.shape[0], []).append(scan)
        for scan, summary in training.items():
            for other in of_size.get(summary.shape[0], ()):
                if math.dist(summary.shape[1], validation[other].shape[1]) < 2e-4:
                    raise InputError(
                        f"Training scan {scan} and validation scan {other} hold the same points. Remove one."
                    )

    @property
    def _epoch(self) -> int:
        return self.trainer.current_epoch if self.trainer else 0

    def _scans_of(self, split: str) -> list[str]:
        scans = self.reader.index(getattr(self, _KEY_OF_SPLIT[split]), key := f"data.{_KEY_OF_SPLIT[split]}")
        require(len(scans) <= MAX_SCANS, f"The number of scans in {key}", len(scans), f"at most {MAX_SCANS:,}")
        return scans

    def _apart_from_validation(self, scans: list[str]) -> list[str]:
        place = self.reader.place
        held_out = dict.fromkeys(map(place, self.val_scans), "val_split")
        for part in self.test_split:
            # One that is not there yet matters only if the rest is trained on.
            with suppress(*[InputError] * (REST not in self.train_split)):
                held_out = (
                    dict.fromkeys(map(place, self.reader.index([part], "data.test_split")), "test_split") | held_out
                )
        if REST in self.train_split:
            scans = [scan for scan in scans if place(scan) not in held_out]
            require(len(scans) > 0, "data.val_split", self.val_split, "a part of the scans, with some left to train on")
        if shared := next((scan for scan in scans if place(scan) in held_out), None):
            what = f"Scan {shared}" if shared == place(shared) else f"The place {place(shared)}"
            raise InputError(f"{what} is in both data.train_split and data.{held_out[place(shared)]}. Keep them apart.")
        return scans

    def _scoring_loader(self, split: str) -> ScanLoader | list[ScanLoader]:
        found = self.splits[split]
        if not (tiles := found.tiles(found.scans)):
            return []
        if share := self.ranks.share(tiles):
            return self._loader(found.source, lambda: share, lambda batch: batch)
        # A rank without a batch would leave the others waiting, so it gets one that counts for nothing.
        return self._loader(
            found.source, lambda: tiles[:1], lambda batch: replace(batch, labels=torch.full(batch.sizes, IGNORE))
        )

    def _loader(
        self, source: TileSource, order: Callable[[], list[Tile]], finish: Callable[[Batch], Batch]
    ) -> ScanLoader:
        self._loaders.add(loader := ScanLoader(source, order, finish, self.batch_size, self.num_workers))
        return loader

    def _with_bought_labels(self, batch: Batch) -> Batch:
        """Those that are asked for count as ignored, so that they are not asked for again."""
        labelled, labels = (
            torch.cat(joined) for joined in zip(self.labels.of_batch(batch), self.asked.of_batch(batch), strict=True)
        )
        return replace(batch, labelled=labelled, labels=labels)


def data_of(trainer: object) -> ActiveDataModule:
    """The data module that a Trainer is running with."""
    data = getattr(trainer, "datamodule", None)
    if not isinstance(data, ActiveDataModule):
        raise InputError("Pass an ActiveDataModule to the Trainer, as in trainer.fit(model, datamodule=data).")
    return data
