"""From a batch as read to a batch on the network's grid."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import torch

from select_lightning.core.scan import Batch
from select_lightning.core.sites import Sites
from select_lightning.data.augmentation import moved
from select_lightning.data.indoor import distorted


def sites_of(batch: Batch, voxelise: Callable[..., Sites] = Sites.of_points) -> Sites:
    if batch.sites is not None:
        return batch.sites
    if cells := batch.cells:
        batch = replace(batch, xyz=cells.xyz, sizes=tuple(cells.sizes.tolist()))
        numbers = torch.arange(len(cells.xyz), dtype=torch.float, device=cells.xyz.device)[:, None]
        sites = voxelise(moved(batch), numbers, batch.sizes, batch.voxel_size)
        return replace(sites, inputs=cells.features[sites.inputs[:, 3].long()])
    xyz, attributes = moved(batch), batch.attributes
    if batch.distortion:
        parts = map(distorted, xyz.split(list(batch.sizes)), attributes.split(list(batch.sizes)), batch.distortion)
        xyz, attributes = (torch.cat(joined) for joined in zip(*parts, strict=True))
    return voxelise(xyz, attributes, batch.sizes, batch.voxel_size)


def stage(batch: Batch, device: torch.device) -> Batch:
    """Copy a batch to the device. On a GPU, also augment and voxelise it, on a stream of its own.

    The host waits for that stream alone, while the step before still runs.
    """
    if device.type != "cuda":
        return batch.to(device)
    main, side = torch.cuda.current_stream(device), _side_stream(device)
    if batch.xyz.is_cuda:
        side.wait_stream(main)
    with torch.cuda.stream(side):
        batch = batch.to(device, non_blocking=True)
        sites = sites_of(batch)
    main.wait_stream(side)
    for tensor in (
        *batch.tensors().values(),
        *sites.per_site,
        sites.site_of_point,
        *(vars(batch.cells).values() if batch.cells else ()),
    ):
        tensor.record_stream(main)  # or the next batch could take its memory while the step reads it
    return replace(batch, sites=sites)


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device, priority=-1)
