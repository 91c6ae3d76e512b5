"""From a batch as read to a batch on the network's grid."""

from dataclasses import replace
from functools import cache

import torch

from select_lightning.core import keys
from select_lightning.core.scan import Batch
from select_lightning.core.sites import Sites
from select_lightning.training.augmentation import moved
from select_lightning.training.indoor import distorted


def sites_of(batch: Batch) -> Sites:
    if batch.sites is not None:
        return batch.sites
    xyz, attributes = moved(batch), batch.attributes
    if batch.distortion:
        parts = map(distorted, xyz.split(list(batch.sizes)), attributes.split(list(batch.sizes)), batch.distortion)
        xyz, attributes = (torch.cat(own) for own in zip(*parts, strict=True))
    point_keys = keys.pack((xyz / batch.voxel_size).round().long(), batch.sizes)
    return Sites.of(point_keys, torch.cat([xyz, attributes], dim=1))


def stage(batch: Batch, device: torch.device) -> Batch:
    """Copy, augment and voxelise a batch on the device.

    On a GPU this has a stream of its own. The host waits for that stream alone, while the step before still runs.
    """
    if device.type != "cuda":
        return replace(batch, sites=sites_of(batch))
    main, side = torch.cuda.current_stream(device), _side_stream(device)
    if batch.xyz.is_cuda:
        side.wait_stream(main)
    with torch.cuda.stream(side):
        batch = batch.to(device, non_blocking=True)
        sites = sites_of(batch)
    main.wait_stream(side)
    for tensor in (*batch.tensors().values(), *sites.per_site, sites.site_of_point):
        tensor.record_stream(main)  # or the next batch could take its memory while the step reads it
    return replace(batch, sites=sites)


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device, priority=-1)
