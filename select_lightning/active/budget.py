"""How many points a round may buy, and which picks that pays for."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from select_lightning.core.errors import require
from select_lightning.core.scan import Pick


@dataclass(frozen=True)
class Budget:
    """Caps on the points that queries buy; None lifts one. Round 0 is charged only if asked."""

    total: int | None
    per_round: int | None
    includes_first_round: bool = False

    def __post_init__(self) -> None:
        require(self.total is None or self.total >= 0, "query.budget", self.total, "0 or more, or null for no cap")
        require(self.per_round is None or self.per_round >= 1, "query.round_budget", self.per_round, "above 0, or null")
        require(self.total != 0 or not self.includes_first_round, "query.budget", 0, "above 0 if it includes round 0")

    @property
    def first_allowance(self) -> float:
        return self.total if self.includes_first_round and self.total is not None else math.inf

    def spent(self, points_by_round: Sequence[int]) -> int:
        return sum(points_by_round[0 if self.includes_first_round else 1 :])

    def allowance(self, spent: int, rounds_left: int) -> float:
        if self.total is None:
            return self.per_round or math.inf
        remaining = self.total - spent
        return min(remaining, self.per_round or math.ceil(remaining / rounds_left))


def passed_over(pick: Pick, allowance: float) -> bool:
    return len(pick.points) > allowance


def afford(picks: Iterable[Pick], allowance: float) -> list[Pick]:
    """Take picks until one does not fit. A pick larger than the whole allowance is passed over.

    Pseudo-labels cost nothing.
    """
    taken, left = [], allowance
    for pick in picks:
        cost = len(pick.points) if pick.guesses is None else 0
        if cost and passed_over(pick, allowance):
            continue
        left -= cost
        if left >= 0:
            taken.append(pick)
        if left <= 0:
            break
    return taken
