"""What each training step gets: which tiles, which labels, and how they are augmented."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, count, cycle, islice

import torch

from select_lightning.core.scan import IGNORE, Batch
from select_lightning.core.seeds import generator_for, seed_for, shuffled
from select_lightning.core.tile import Tile
from select_lightning.data.augmentation import Augmentation
from select_lightning.data.crops import cropped
from select_lightning.data.split import Split
from select_lightning.extras import Extra
from select_lightning.labels.table import LabelTable


@dataclass
class Feed:
    split: Split
    labels: LabelTable
    pseudo_labels: LabelTable
    augmentation: Augmentation
    extras: Sequence[Extra] = ()
    _labelled_tiles: dict[str, tuple[int, list[Tile]]] = field(default_factory=dict)

    @property
    def uses_unlabelled(self) -> bool:
        return any(extra.needs_unlabelled_scans for extra in self.extras)

    def order(self, seed: int, epoch: int, length: int | None) -> list[Tile]:
        """Each tile once, or `length` of them in as many laps as that takes."""
        scans = self.split.scans
        useful = {scan for scan in scans if self.labels.count(scan) or self.pseudo_labels.count(scan)}
        if self.uses_unlabelled or not useful:
            useful = set(scans)
        tiles = [tile for scan in scans if scan in useful for tile in self.tiles_of(scan)]
        if len(useful) < len(scans):  # the others give up their turns, and an epoch keeps its length
            length = length or len(self.split.tiles(scans))
        if length is None:
            return shuffled(tiles, seed, "order", epoch)
        laps = (
            [replace(tile, turn=(*tile.turn, lap)) for tile in shuffled(tiles, seed, "order", epoch, lap)]
            for lap in count()
        )
        return list(islice(chain.from_iterable(laps), length))

    def tiles_of(self, scan: str) -> list[Tile]:
        """A tile without labels would be a wasted step, so it gives its turn to one with some."""
        tiles, points = self.split.tiles([scan]), self.labels.count(scan)
        if len(tiles) == 1 or not points or self.uses_unlabelled:
            return tiles
        if self._labelled_tiles.get(scan, (0,))[0] != points:
            useful = [tile for tile in tiles if len(self.labels.of_batch(self.split.source.batch([tile]))[0])]
            self._labelled_tiles[scan] = points, useful or tiles
        return [replace(tile, turn=(turn.number,)) for turn, tile in zip(tiles, cycle(self._labelled_tiles[scan][1]))]

    def finish(self, batch: Batch, seed: int, epoch: int) -> Batch:
        batch = batch if self.split.source.reveals_truth else self._with_labels(batch)
        if cell_size := self.split.source.tiler.shape_cell:
            batch = cropped(batch, cell_size, [generator_for(seed, "crop", epoch, tile.name) for tile in batch.tiles])
        if self.augmentation.indoor and not batch.cells:
            return replace(
                batch, distortion=tuple(seed_for(seed, "distortion", epoch, tile.name) for tile in batch.tiles)
            )
        motion = [self.augmentation.draw(generator_for(seed, "motion", epoch, tile.name)) for tile in batch.tiles]
        return replace(batch, motion=torch.stack(motion))

    def _with_labels(self, batch: Batch) -> Batch:
        labelled, labels = self.labels.of_batch(batch)
        guesses = None
        for extra in self.extras:
            if (found := extra.pseudo_labels(replace(batch, labelled=labelled, labels=labels))) is not None:
                guesses = found if guesses is None else found.where(found != IGNORE, guesses)
        if len(self.pseudo_labels):
            guesses = torch.full((len(batch.xyz),), IGNORE) if guesses is None else guesses
            guessed, classes = self.pseudo_labels.of_batch(batch)
            guesses[guessed] = classes
        if guesses is not None:
            guesses[labelled] = IGNORE
        useful = labels != IGNORE
        return replace(batch, labelled=labelled[useful], labels=labels[useful], guesses=guesses)
