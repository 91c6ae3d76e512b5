"""Questions that are drawn at random, so that the model can be scored on them before it learns from them."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from jaxtyping import Float
from torch import Tensor

from select_lightning.active.pool import TrainingPool
from select_lightning.core.scan import Pick
from select_lightning.strategies import Scorer, View


class _UnderARandomPoint(Scorer):
    def score(self, view: View) -> Float[Tensor, " voxels"]:
        # Its own stream: with the strategy's, the same units would be lucky for both.
        return view.voxels.sizes.log() + replace(view, seed=view.seed + 1).gumbel(view.voxels)


def with_spot_checks(picks: Iterator[Pick], pool: TrainingPool, share: float) -> Iterator[Pick]:
    """They are spread evenly among the strategy's picks."""
    count = math.ceil(share * pool.answers)
    checks = list(islice(_UnderARandomPoint().select_across(replace(pool, answers=count), None), count))
    seen = {(check.scan, int(check.points.min())) for check in checks}
    others = (pick for pick in picks if pick.guesses is not None or (pick.scan, int(pick.points.min())) not in seen)
    for check in checks:
        yield replace(check, is_spot_check=True)
        yield from islice(others, int(pool.answers) // count - 1)
    yield from others
