"""Scans with their predictions, ready to be drawn."""

from dataclasses import dataclass
from itertools import cycle, islice
from typing import Self

import numpy as np
from matplotlib.colors import TABLEAU_COLORS, XKCD_COLORS, to_rgb
from numpy.typing import NDArray

from select_lightning.core.scan import IGNORE
from select_lightning.datasets import Dataset
from select_lightning.training import ActiveDataModule, SegmentationModule
from select_lightning.training.inference import predicting


def class_colours(dataset: Dataset) -> NDArray[np.float64]:
    """RGB from 0 to 1 for each class. The extra last row is IGNORE's, so labels index it directly."""
    names = islice(cycle([*(dataset.colours or TABLEAU_COLORS), *reversed(XKCD_COLORS)]), len(dataset.classes))
    return np.array([to_rgb(name) for name in (*names, "gainsboro")])


@dataclass(frozen=True)
class Scene:
    scan: str
    xyz: NDArray[np.float32]
    prediction: NDArray[np.int64]
    labelled: NDArray[np.int64]
    """The points that `labels` describes: all of a validation scan, and those bought of a training scan."""
    labels: NDArray[np.int64]

    @classmethod
    def of(cls, scan: str, module: SegmentationModule, data: ActiveDataModule) -> Self:
        batch = data.read(scan)
        assert batch.labels is not None
        with predicting(module) as predictor:
            prediction = predictor.predict(batch)
        labelled = np.arange(len(prediction)) if batch.labelled is None else batch.labelled.numpy()
        return cls(batch.tiles[0].name, batch.xyz.numpy(), prediction.numpy(), labelled, batch.labels.numpy())

    @classmethod
    def most_labelled(cls, module: SegmentationModule, data: ActiveDataModule) -> Self:
        return cls.of(max(data.train_scans, key=lambda scan: len(data.labels.of_scan(scan)[0])), module, data)

    def picked_voxels(self, edge: float) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
        """The centre of each labelled voxel, and its commonest label."""
        cells, voxel = np.unique(np.floor(self.xyz[self.labelled].astype(float) / edge), axis=0, return_inverse=True)
        votes = np.zeros((len(cells), self.labels.max(initial=0) - IGNORE + 1), int)
        np.add.at(votes, (voxel, self.labels - IGNORE), 1)
        return (cells + 0.5) * edge, votes.argmax(axis=1) + IGNORE
