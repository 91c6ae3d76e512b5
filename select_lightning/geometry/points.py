"""What can be said about a cloud without a model or a label."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import product

import numpy as np
import torch
from jaxtyping import Float, Int
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from threadpoolctl import ThreadpoolController
from torch import Tensor

from select_lightning.core import keys
from select_lightning.geometry.voxels import Voxels

GROUND_COLUMN = 2.0


def cell_of(xyz: Float[Tensor, "points axes"], edge: float) -> Int[Tensor, " points"]:
    """Each point's cell, numbered from 0."""
    numbers: Tensor = keys.of_cells(keys.cells(xyz, edge)).unique(return_inverse=True)[1]
    return numbers


def mean_by(values: Float[Tensor, "rows channels"], group: Int[Tensor, " rows"], groups: int = 0) -> Tensor:
    """NaN for a group without rows."""
    sizes = group.bincount(minlength=groups)
    return Voxels(order := group.argsort(stable=True), sizes, torch.zeros_like(sizes)).mean(values, order)


def height_above_ground(xyz: Float[Tensor, "points 3"], column: float = GROUND_COLUMN) -> Float[Tensor, " points"]:
    """The ground is the lowest point of each column."""
    z, in_column = xyz[:, 2], cell_of(xyz[:, :2], column)
    return z - torch.empty_like(z).scatter_reduce_(0, in_column, z, "amin", include_self=False)[in_column]


def components(xyz: Float[Tensor, "points 3"], edge: float) -> Int[Tensor, " points"]:
    """Each point's 26-connected component of occupied cells, on the CPU."""
    cells, cell = keys.pack(keys.cells(xyz, edge), [len(xyz)]).unique(return_inverse=True)
    steps = torch.tensor([keys.X_STEP * x + keys.Y_STEP * y + z for x, y, z in product((-1, 0, 1), repeat=3)][14:])
    found = torch.searchsorted(cells, wanted := steps[:, None] + cells).clamp(max=len(cells) - 1)
    step, source = (cells[found] == wanted).nonzero().T
    graph = coo_array((np.ones(len(source), bool), (source.numpy(), found[step, source].numpy())), (len(cells),) * 2)
    component: Tensor = torch.from_numpy(connected_components(graph, directed=False)[1]).long()[cell]
    return component


def nearest(
    among: Float[Tensor, "points 3"], to: Float[Tensor, "queries 3"], count: int = 1
) -> Int[Tensor, "queries k"]:
    ranks = list(range(1, min(count, len(among)) + 1))
    found = tree_of(among).query(to.cpu().numpy(), ranks, workers=torch.get_num_threads())[1]
    return torch.from_numpy(found).to(to.device)


def tree_of(xyz: Float[Tensor, "points 3"]) -> KDTree:
    return KDTree(xyz.cpu().numpy(), balanced_tree=False, compact_nodes=False)  # twice as fast to build


@contextmanager
def clustering() -> Iterator[None]:
    """For scikit-learn. Its threads would sum in no fixed order, and would hang in a forked worker."""
    from sklearn.exceptions import ConvergenceWarning  # it takes seconds to import, and few methods need it

    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning), _threads().limit(limits=1):
        yield


def k_means(
    rows: Float[Tensor, "rows channels"], clusters: int, seed: int, init: str = "k-means++"
) -> tuple[Tensor, Tensor]:
    """Each row's cluster, and the centres, on the CPU."""
    from sklearn.cluster import KMeans

    with clustering():
        found = KMeans(min(clusters, len(rows)), init=init, n_init=1, random_state=seed % 2**32).fit(rows.cpu().numpy())
    return torch.from_numpy(found.labels_).long(), torch.from_numpy(found.cluster_centers_)


@cache
def _threads() -> ThreadpoolController:
    return ThreadpoolController()
