"""MinkNet in other libraries' own layers, with the settings that make each fastest."""

from importlib import import_module

import torch
from torch import nn

from select_lightning.core import keys
from select_lightning.core.sites import LEVELS, Encoding
from select_lightning.models.unet import DECODER_CHANNELS, ENCODER_CHANNELS
from select_lightning.sparse.grid import Kernel, compute_dtype


def extent(coordinates):
    """A multiple of the coarsest stride, so that no step down drops the sites on the far faces."""
    stride = 1 << LEVELS - 1
    return ((coordinates[:, 1:].amax(dim=0) // stride + 1) * stride).tolist()


class Spconv:
    def __init__(self):
        self.library = import_module("spconv.pytorch")

    def tensor(self, features, coordinates, scans):
        return self.library.SparseConvTensor(features, coordinates, extent(coordinates), scans)

    def conv(self, kernel, inputs, outputs, level):
        # Layers that share a key share their neighbour tables.
        if kernel is Kernel.CUBE:
            return self.library.SubMConv3d(inputs, outputs, 3, bias=False, indice_key=f"cube{level}")
        if kernel is Kernel.DOWN:
            return self.library.SparseConv3d(inputs, outputs, 2, 2, bias=False, indice_key=f"step{level}")
        return self.library.SparseInverseConv3d(inputs, outputs, 2, bias=False, indice_key=f"step{level - 1}")

    def features(self, x):
        return x.features

    def replace(self, x, features):
        return x.replace_feature(features)


class Torchsparse:
    """Version 2.1. Its modes 1 and 2 sort the rows, with the mask whole or in three parts."""

    def __init__(self, mode):
        self.library, self.layers = import_module("torchsparse"), import_module("torchsparse.nn")
        self.layers.functional.set_conv_mode(mode)

    def tensor(self, features, coordinates, scans):
        return self.library.SparseTensor(features, coordinates, spatial_range=[scans, *extent(coordinates)])

    def conv(self, kernel, inputs, outputs, level):
        size, stride = (3, 1) if kernel is Kernel.CUBE else (2, 2)
        return self.layers.Conv3d(inputs, outputs, size, stride, transposed=kernel is Kernel.UP)

    def features(self, x):
        return x.feats

    def replace(self, x, features):
        y = self.library.SparseTensor(features, x.coords, x.stride, x.spatial_range)
        y._caches = x._caches  # as the library's own layers do
        return y


class Unit(nn.Module):
    def __init__(self, peer, kernel, inputs, outputs, level):
        super().__init__()
        self.peer, self.conv, self.norm = peer, peer.conv(kernel, inputs, outputs, level), nn.BatchNorm1d(outputs)

    def forward(self, x, residual=None):
        x = self.conv(x)
        y = self.norm(self.peer.features(x))
        return self.peer.replace(x, (y if residual is None else y.add_(residual)).relu_())


class Block(nn.Module):
    def __init__(self, peer, inputs, outputs, level):
        super().__init__()
        self.peer = peer
        self.first, self.second = (Unit(peer, Kernel.CUBE, width, outputs, level) for width in (inputs, outputs))
        projection = nn.Sequential(nn.Linear(inputs, outputs, bias=False), nn.BatchNorm1d(outputs))
        self.skip = nn.Identity() if inputs == outputs else projection

    def forward(self, x):
        return self.second(self.first(x), self.skip(self.peer.features(x)))


class PeerNet(nn.Module):
    """Takes the same batches as SegmentationModule, and has the same parameter count."""

    def __init__(self, peer, classes, width):
        super().__init__()
        down, up = ([int(width * channels) for channels in part] for part in (ENCODER_CHANNELS, DECODER_CHANNELS))

        def blocks(inputs, outputs, level):
            return nn.Sequential(Block(peer, inputs, outputs, level), Block(peer, outputs, outputs, level))

        self.peer = peer
        self.stem = nn.Sequential(*(Unit(peer, Kernel.CUBE, inputs, down[0], 0) for inputs in (4, down[0])))
        self.encoder = nn.ModuleList(
            nn.Sequential(Unit(peer, Kernel.DOWN, down[i], down[i], i), blocks(down[i], down[i + 1], i + 1))
            for i in range(4)
        )
        self.up = nn.ModuleList(Unit(peer, Kernel.UP, [down[4], *up][i], up[i], 4 - i) for i in range(4))
        self.decoder = nn.ModuleList(blocks(up[i] + down[3 - i], up[i], 3 - i) for i in range(4))
        self.classifier = nn.Linear(up[3], classes)

    def encode(self, batch):
        point_keys = keys.pack((batch.xyz / batch.voxel_size).round().long(), batch.sizes)
        sites, site_of_point = point_keys.unique(return_inverse=True)
        points = torch.arange(len(point_keys), device=sites.device)
        point = torch.empty_like(sites).scatter_(0, site_of_point, points)
        coordinates = torch.cat([keys.scan_of(sites)[:, None], keys.unpack(sites)], dim=1).int()
        inputs = torch.cat([batch.xyz[point], batch.attributes[point]], dim=1)
        inputs = inputs.to(compute_dtype(inputs))
        x, skipped = self.stem(self.peer.tensor(inputs, coordinates, len(batch.scans))), []
        for stage in self.encoder:
            skipped.append(self.peer.features(x))
            x = stage(x)
        for up, stage in zip(self.up, self.decoder, strict=True):
            x = up(x)
            x = stage(self.peer.replace(x, torch.cat([self.peer.features(x), skipped.pop()], dim=1)))
        return Encoding(self.peer.features(x), site_of_point)
