"""Scans with their predictions, ready to be drawn."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray

from select_lightning.core.scan import Batch
from select_lightning.data import ActiveDataModule
from select_lightning.datasets import Dataset
from select_lightning.datasets.rooms import Rooms
from select_lightning.extras.propagation import propagated
from select_lightning.geometry import Unit
from select_lightning.geometry.points import cell_of, mean_by
from select_lightning.training import SegmentationModule
from select_lightning.training.inference import predicting


def points_in_view(xyz: NDArray[np.float32], count: int, dataset: Dataset) -> NDArray[np.int64]:
    """At most `count`, evenly taken. A room loses its ceiling, which would hide the rest."""
    z = xyz[:, 2]
    rows = np.flatnonzero(z <= z.min() + 0.75 * np.ptp(z)) if isinstance(dataset, Rooms) else np.arange(len(z))
    return rows[:: -(-len(rows) // count)]


@dataclass(frozen=True)
class Scene:
    scan: str
    xyz: NDArray[np.float32]
    prediction: NDArray[np.int64]
    labelled: NDArray[np.int64]
    """The points that `labels` describes: all of a validation scan, and those bought of a training scan."""
    labels: NDArray[np.int64]
    rows: NDArray[np.int64]
    """Each point's row in the file."""

    @classmethod
    def of(cls, batch: Batch, module: SegmentationModule) -> Self:
        assert batch.labels is not None
        with predicting(module) as predictor:
            prediction = predictor.predict(batch)
        labelled = np.arange(len(prediction)) if batch.labelled is None else batch.labelled.numpy()
        rows = np.arange(len(prediction)) if batch.raw_index is None else batch.raw_index.numpy()
        return cls(batch.tiles[0].name, batch.xyz.numpy(), prediction.numpy(), labelled, batch.labels.numpy(), rows)

    @classmethod
    def unseen(cls, module: SegmentationModule, data: ActiveDataModule) -> Self | None:
        return cls.of(data.read(data.val_scans[len(data.val_scans) // 2]), module) if data.val_scans else None

    @classmethod
    def most_labelled(cls, module: SegmentationModule, data: ActiveDataModule) -> Self:
        return cls.of(data.read(max(data.train_scans, key=data.labels.count)), module)

    def with_labels(self, kept: NDArray[np.bool_]) -> Self:
        return replace(self, labelled=self.labelled[kept], labels=self.labels[kept])

    def picked_voxels(self, unit: Unit) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
        """The middle of each labelled voxel's points, and its commonest label."""
        if not len(self.labelled):
            return np.empty((0, 3)), self.labels
        xyz, labels = torch.from_numpy(self.xyz[self.labelled]), torch.from_numpy(self.labels)
        voxel = cell_of(xyz, unit.size) if unit.size else torch.arange(len(xyz))
        commonest = labels.new_empty(int(voxel.max()) + 1)
        commonest[voxel] = propagated(voxel, torch.arange(len(xyz)), labels)
        return mean_by(xyz, voxel).double().numpy(), commonest.numpy()
