"""LiDAL (ECCV 2022)."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, groupby

import torch
from jaxtyping import Float
from scipy.spatial import KDTree
from torch import Tensor

from select_lightning.core.errors import require
from select_lightning.core.scan import Pick, sequence_of
from select_lightning.geometry.points import tree_of
from select_lightning.geometry.voxels import Voxels
from select_lightning.strategies.pooled import SHORTLIST, require_shortlist
from select_lightning.strategies.shortlist import Shortlist
from select_lightning.strategies.strategy import Need, Pool, QueryStrategy
from select_lightning.strategies.view import View

EPSILON, JITTER = 1e-5, 0.1


@dataclass(frozen=True)
class Frame:
    """A scan's candidates, with a row of `xyz` and `probabilities` for each of their points."""

    voxels: Shortlist
    xyz: Float[Tensor, "members 3"]
    """In the sequence's coordinates."""
    probabilities: Float[Tensor, "members classes"]

    @cached_property
    def tree(self) -> KDTree:
        return tree_of(self.xyz)


class Lidal(QueryStrategy):
    """Buys where a place's predictions differ between frames, and pseudo-labels where they agree."""

    def __init__(
        self,
        passes: int = 8,
        window: int = 12,
        match_distance: float = 0.1,
        radius: float = 1.0,
        shortlist: int = SHORTLIST,
        pseudo_labels: bool = True,
    ) -> None:
        """
        Args:
            passes: Augmented passes whose probabilities are averaged.
            window: The frames compared on each side.
            match_distance: Two points this close, in metres, are the same.
            radius: Picks of one sequence keep this far apart, in metres.
            shortlist: The voxels of each scan that are candidates.
            pseudo_labels: Also train on the prediction for as many voxels as are bought.
        """
        for name, value in {
            "passes": passes,
            "window": window,
            "match_distance": match_distance,
            "radius": radius,
        }.items():
            require(value > 0, f"query.strategy.{name}", value, "above 0")
        self.passes, self.window, self.match_distance, self.radius = passes, window, match_distance, radius
        self.shortlist, self.pseudo_labels = require_shortlist(shortlist), pseudo_labels

    @property
    def needs(self) -> frozenset[Need]:
        return super().needs | {Need.POSES}

    def select(self, pool: Pool, per_scan: int) -> Iterator[Pick]:
        size, doubtful, agreed = max(self.shortlist, per_scan), [], []
        tiles = chain.from_iterable(pool.map(lambda view: self._frames(view, pool), recorded_order=True))
        frames = (_joined(list(result)) for _, result in groupby(tiles, key=lambda frame: frame.voxels.scans[0]))
        for _, sequence in groupby(frames, key=lambda frame: sequence_of(frame.voxels.scans[0])):
            for frame, others in windows(sequence, self.window):
                result = compared(frame, others, self.match_distance)
                doubtful.append(result.take(result.best(size)))
                if self.pseudo_labels:
                    agreed.append(_most_agreed(frame, result, pool, size))

        found = Shortlist.joined(doubtful)
        picks = [found.pick(index) for index in spread_out(found, self.radius, per_scan)]
        asked = {(pick.scan, int(pick.points[0])) for pick in picks}
        found, guesses = (
            Shortlist.joined(result for result, _ in agreed),
            [guess for _, result in agreed for guess in result],
        )
        for index in spread_out(found, self.radius, per_scan):
            if ((pick := found.pick(index)).scan, int(pick.points[0])) not in asked:
                yield replace(pick, guesses=guesses[index])
        yield from picks

    def _frames(self, view: View, pool: Pool) -> list[Frame]:
        batch, voxels, total = view.batch, view.voxels, torch.zeros(())
        generators = [view.generator(tile.name) for tile in batch.tiles]
        for _ in range(self.passes):
            motion = torch.stack([_motion(generator) for generator in generators]).to(batch.xyz.device)
            encoding = view.model.encode(replace(batch, motion=motion))
            total = total + view.model.classify(encoding.features).softmax(dim=1)[encoding.site_of_point]
        frames = []
        for part in view.parts():
            pose, points = pool.pose(part.tile.scan), part.voxels.points + part.points.start
            xyz = batch.xyz[points].cpu().double() @ pose[:3, :3].T + pose[:3, 3]
            kept = view.shortlist(Voxels(points, voxels.sizes[part.candidates], voxels.scan[part.candidates]))
            frames.append(Frame(kept, xyz, total[points].cpu() / self.passes))
        return frames


def windows(frames: Iterable[Frame], reach: int) -> Iterator[tuple[Frame, list[Frame]]]:
    """Each frame with `reach` on either side. At an end of the sequence the window extends the other way."""
    held: list[Frame] = []
    done = 0
    for frame in frames:
        held.append(frame)
        if len(held) > 2 * reach + 1:
            held, done = held[1:], done - 1
        while len(held) == 2 * reach + 1 and done <= reach:
            yield held[done], held[:done] + held[done + 1 :]
            done += 1
    for index in range(done, len(held)):
        yield held[index], held[:index] + held[index + 1 :]


def compared(frame: Frame, others: list[Frame], distance: float) -> Shortlist:
    """The frame's voxels with their mean divergence as `score`, their mean entropy as `rank`, and their `centre`."""
    mine = frame.probabilities
    total, divergence, matches = mine.clone(), torch.zeros(len(mine)), torch.zeros(len(mine))
    for other in others:
        found = other.tree.query(frame.xyz.numpy(), distance_upper_bound=distance, workers=torch.get_num_threads())[1]
        matched = torch.from_numpy(found < len(other.xyz)).nonzero()[:, 0]
        ours, theirs = mine[matched] + EPSILON, other.probabilities[found[matched.numpy()]]
        divergence[matched] += (ours * (ours / (theirs + EPSILON)).log()).sum(dim=1)
        total[matched] += theirs
        matches[matched] += 1
    mean = frame.voxels.members.mean
    entropy = torch.special.entr(total / (matches + 1)[:, None]).sum(dim=1)
    values = {"score": mean(divergence / matches.clamp(min=1)), "rank": mean(entropy), "centre": mean(frame.xyz)}
    return replace(frame.voxels, values=values)


def spread_out(found: Shortlist, radius: float, per_scan: int) -> list[int]:
    """Candidates by descending `score`. Of two within `radius` in a sequence, the higher `rank` stays.

    A scan that loses goes on to its next candidates, and gets its best if none is left.
    """
    if not len(found):
        return []
    order, rank, scans = found.best(len(found)).tolist(), found["rank"].tolist(), found.scans
    tree, served, chosen = tree_of(found["centre"]), Counter[str](), set[int]()
    waiting: dict[str, list[int]] = {}
    for first in order:
        waiting.setdefault(scans[first], []).append(first)
        unserved = [scans[first]]
        while unserved:
            if served[scan := unserved.pop()] == per_scan or not waiting[scan]:
                continue
            index = waiting[scan].pop(0)
            near = chosen.intersection(tree.query_ball_point(tree.data[index], radius))
            rivals = sorted(other for other in near if sequence_of(scans[other]) == sequence_of(scan))
            if all(rank[index] > rank[other] for other in rivals):
                chosen.difference_update(rivals)
                chosen.add(index)
                served.update({scan: 1})
                served.subtract(scans[other] for other in rivals)
                unserved += [scans[other] for other in rivals]
            unserved.append(scan)
    for index in order:
        if served[scans[index]] < per_scan and index not in chosen:
            chosen.add(index)
            served[scans[index]] += 1
    return [index for index in order if index in chosen]


def _most_agreed(frame: Frame, candidates: Shortlist, pool: Pool, size: int) -> tuple[Shortlist, list[Tensor]]:
    """The lowest divergence above 0 that was not pseudo-labelled last time, and the classes predicted there."""
    last_time = (
        candidates.members.max(torch.isin(candidates.points, pool.pseudo_labelled(candidates.scans[0])).float()) > 0
    )
    fresh = ((candidates["score"] > 0) & ~last_time).nonzero()[:, 0]
    chosen = fresh[candidates["score"][fresh].argsort(stable=True)[:size]]
    kept, members = candidates.take(chosen), candidates.members[chosen]
    guesses = frame.probabilities[members.points].argmax(dim=1).split(members.sizes.tolist())
    reversed_order = {**kept.values, "score": -kept["score"], "rank": -kept["rank"]}
    return replace(kept, values=reversed_order), list(guesses[: len(chosen)])


def _joined(tiles: list[Frame]) -> Frame:
    xyz, probabilities = (torch.cat([getattr(tile, name) for tile in tiles]) for name in ("xyz", "probabilities"))
    return Frame(Shortlist.joined(tile.voxels for tile in tiles), xyz, probabilities)


def _motion(generator: torch.Generator) -> Float[Tensor, "3 4"]:
    turn, flip = torch.rand(2, generator=generator).tolist()
    cos, sin = math.cos(2 * math.pi * turn), math.sin(2 * math.pi * turn)
    linear = torch.eye(3) + JITTER * torch.randn(3, 3, generator=generator)
    linear[0, 0] *= -1 if flip < 0.5 else 1
    return torch.nn.functional.pad(torch.tensor([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]]) @ linear, (0, 1))
