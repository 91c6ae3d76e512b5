"""The scans and settings that every contender gets, and the clock."""

import time
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from select_lightning import ActiveDataModule
from select_lightning.core.scan import Batch
from select_lightning.datasets import SemanticKITTI, SemanticPOSS

LABELLED_POINTS = 128


@dataclass(frozen=True)
class Workload:
    root: Path
    """Holds the scans as sequence 00."""
    simulated: bool
    device: torch.device
    width: float
    voxel_size: float
    batch_size: int

    def data(self):
        dataset = SemanticPOSS() if self.simulated else SemanticKITTI()
        return ActiveDataModule(self.root, dataset, self.voxel_size, self.batch_size, train_split=[0], val_split=[])

    def batches(self, count):
        """Different scans in each, on the host, with a few random labels."""
        reader, generator = self.data().dataset.open(self.root), torch.Generator().manual_seed(0)
        scans = reader.index(["00"], "root")
        for number in range(count):
            chosen = [scans[(number + count * place) % len(scans)] for place in range(self.batch_size)]
            batch = Batch.of([reader.scan(scan) for scan in chosen], self.voxel_size)
            labelled = torch.randperm(len(batch.xyz), generator=generator)[:LABELLED_POINTS]
            batch = replace(batch, labelled=labelled, labels=labelled % 13)
            yield batch.pin_memory() if self.device.type == "cuda" else batch

    def now(self):
        if self.device.type == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter()
