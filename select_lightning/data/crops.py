"""Training batches for a model on shape features: the cells round a label, and a sample of them for the loss."""

from dataclasses import replace

import torch
from jaxtyping import Float, Int
from torch import Tensor

from select_lightning.core.cells import Cells
from select_lightning.core.scan import IGNORE, Batch
from select_lightning.extras.quick import draw

CROP_CELLS, LABELLED, OTHERS = 8_000, 192, 704
"""For each scan of a batch."""


def labelled_cells(batch: Batch) -> tuple[Int[Tensor, " known"], Int[Tensor, " known"], Float[Tensor, " known"]]:
    """Cells, their labels and their weights. A segment's cells together weigh the root of their number."""
    assert batch.cells
    known = ((labels := batch.label_of_point()) != IGNORE).nonzero()[:, 0]
    cell, label = (pairs := (batch.cells.of_point[known] << 16 | labels[known]).unique()) >> 16, pairs & 0xFFFF
    segment = batch.cells.segment[cell]
    return cell, label, segment.bincount()[segment].float().rsqrt()


def cropped(batch: Batch, cell_size: float, generators: list[torch.Generator]) -> Batch:
    """Its points are the sampled cells."""
    assert batch.cells
    # A coarser grid sees further. With too small a crop, its norms would learn statistics that no whole scan has.
    most = int(CROP_CELLS * max(1, batch.voxel_size / (2 * cell_size)) ** 2)
    cells, (known, labels, weights), start = batch.cells, labelled_cells(batch), 0
    parts, answers, sampled = [], [], []
    for size, generator in zip(cells.sizes.tolist(), generators, strict=True):
        here = ((known >= start) & (known < start + size)).nonzero()[:, 0]
        middle = (
            known[here[draw(weights[here], 1, generator)]]
            if len(here)
            else start + torch.randint(size, (1,), generator=generator)
        )
        distance = (cells.xyz[start : start + size, :2] - cells.xyz[middle, :2]).abs().amax(dim=1)
        kept = start + (distance <= distance.kthvalue(min(most, size)).values).nonzero()[:, 0]
        here = here[torch.isin(known[here], kept)]
        here = here[draw(weights[here], LABELLED, generator)] if len(here) else here
        others = torch.randint(len(kept), (OTHERS,), generator=generator)
        parts.append(cells.part(kept, torch.cat([torch.searchsorted(kept, known[here]), others])))
        sampled += [known[here], kept[others]]
        answers += [labels[here], torch.full((OTHERS,), IGNORE)]
        start += size
    cells, labels = Cells.joined(parts), torch.cat(answers)
    labelled, sizes = (labels != IGNORE).nonzero()[:, 0], tuple(len(part.of_point) for part in parts)
    guesses = None
    if batch.guesses is not None:  # a cell takes one of its points' pseudo-labels
        of_cell = torch.full((start,), IGNORE).scatter_reduce_(0, batch.cells.of_point, batch.guesses, "amax")
        guesses = of_cell[torch.cat(sampled)].where(labels == IGNORE, IGNORE)
    points = {
        "xyz": cells.xyz[cells.of_point],
        "attributes": torch.empty(len(labels), 0),
        "raw_index": None,
        "guesses": guesses,
    }
    return replace(batch, sizes=sizes, cells=cells, labelled=labelled, labels=labels[labelled], **points)  # type: ignore[arg-type]
