"""How good the model is, from the spot checks: what it guessed for each before it learnt the answer."""

import math
from typing import NamedTuple

from select_lightning.labels.answers.store import AnswerStore

FEWEST, RECENT = 5, 40
"""An estimate takes the later half of the checks, or the `RECENT` last ones, since older models were worse."""
Z = 1.96


class Estimate(NamedTuple):
    answers: int
    """The questions that had been asked by then."""
    checks: int
    accuracy: float
    low: float
    high: float


def accuracy_curve(store: AnswerStore) -> list[Estimate]:
    """After each spot check, the share of points that the model gets right. One check counts as one draw."""
    sums, curve = [0.0], []
    for request in store.spot_checks():
        if request.guesses is not None and (known := request.labels >= 0).any():
            sums.append(sums[-1] + float((request.guesses == request.labels)[known].mean()))
            if (count := min(done := len(sums) - 1, max(RECENT, done // 2))) >= FEWEST:
                share = (sums[-1] - sums[-1 - count]) / count
                curve.append(Estimate(request.number, count, share, *wilson_interval(share, count)))
    return curve


def wilson_interval(share: float, count: int) -> tuple[float, float]:
    middle = share + Z**2 / (2 * count)
    half = Z * math.sqrt(max(share * (1 - share), 0) / count + (Z / (2 * count)) ** 2)
    return (middle - half) / (1 + Z**2 / count), (middle + half) / (1 + Z**2 / count)
