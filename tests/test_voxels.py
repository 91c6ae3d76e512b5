import math
from collections import defaultdict

import pytest
import torch
from helpers import batch_of
from hypothesis import given
from hypothesis import strategies as st

from select_lightning.geometry import Voxel

points = st.tuples(*[st.integers(-6, 6).map(lambda eighths: eighths / 8)] * 3)
clouds = st.lists(st.lists(points, min_size=1, max_size=30), min_size=1, max_size=3)


def groups(voxels):
    return [part.tolist() for part in voxels.points.split(voxels.sizes.tolist())]


@given(clouds, st.sets(st.integers(0, 20)))
def test_voxels_are_the_floor_cells_of_the_points_not_left_out(clouds, without):
    flat = [(scan, point) for scan, cloud in enumerate(clouds) for point in cloud]
    without = {index for index in without if index < len(flat)}
    cells = defaultdict(list)
    for index, (scan, point) in enumerate(flat):
        if index not in without:
            cells[scan, *(math.floor(value / 0.25) for value in point)].append(index)

    voxels = Voxel(0.25).divide(batch_of(*clouds), torch.tensor(sorted(without), dtype=torch.long))

    assert groups(voxels) == [cells[cell] for cell in sorted(cells)]
    assert voxels.scan.tolist() == [cell[0] for cell in sorted(cells)]


@given(clouds, st.integers(1, 4), st.integers(0, 99))
def test_reductions_agree_with_loops(clouds, per_scan, seed):
    torch.manual_seed(seed)
    batch = batch_of(*clouds)
    voxels, labels = Voxel(0.5).divide(batch), torch.randint(3, (len(batch.xyz),))
    scores = torch.randint(3, (len(voxels),)).float()  # many ties

    for index, members in enumerate(groups(voxels)):
        assert voxels.mean(batch.xyz, voxels.points)[index].tolist() == pytest.approx(
            batch.xyz[members].mean(0).tolist()
        )
        assert voxels.count(labels[voxels.points], 3)[index].tolist() == labels[members].bincount(minlength=3).tolist()
    expected = []
    for scan in range(len(clouds)):
        own = [index for index in range(len(voxels)) if voxels.scan[index] == scan]
        expected += sorted(own, key=lambda index: -scores[index])[:per_scan]
    best = voxels.best(scores, per_scan)
    assert best.tolist() == expected
    assert groups(voxels[best]) == [groups(voxels)[index] for index in expected]
