"""How many points a round may buy, and which picks that pays for."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from select_lightning.active.round import Round
from select_lightning.core.errors import require, require_between
from select_lightning.core.scan import Pick


@dataclass(frozen=True)
class Budget:
    """Caps on the points that queries buy; None lifts one. Round 0 is charged only if asked."""

    total: int | None = None
    per_round: int | None = None
    includes_first_round: bool = False
    share: float | None = None
    answers: int | None = None
    """For the whole run, round 0 included."""
    round_answers: int | None = None

    def __post_init__(self) -> None:
        require_between("query.answers", self.answers, 1)
        require_between("query.round_answers", self.round_answers, 1)
        require(self.share is None or 0 < self.share <= 1, "query.share", self.share, "above 0 and at most 1, or null")
        require(self.total is None or self.total >= 0, "query.budget", self.total, "0 or more, or null for no cap")
        require(self.per_round is None or self.per_round >= 1, "query.round_budget", self.per_round, "above 0, or null")
        require(self.total != 0 or not self.includes_first_round, "query.budget", 0, "above 0 if it includes round 0")

    def allowance(
        self, history: Sequence[Round], rounds_left: int, queries: int, pool_points: Callable[[], int]
    ) -> float:
        """Of the next round. `queries` are those of the whole run."""
        caps: list[float] = [max(1, int(self.share * pool_points() / (queries + 1)))] if self.share else []
        if history and self.per_round:
            caps.append(self.per_round)
        if self.total is not None and (history or self.includes_first_round):
            left = self.total - sum(entry.points for entry in history[not self.includes_first_round :])
            caps.append(math.ceil(left / rounds_left) if history and not self.per_round else left)
        return min(caps, default=math.inf)

    def answers_for(self, history: Sequence[Round], rounds_left: int) -> float:
        """The next round's even share of those that are left."""
        most = self.round_answers or math.inf
        if self.answers is None:
            return most
        return min(most, math.ceil((self.answers - sum(entry.voxels for entry in history)) / rounds_left))


def passed_over(pick: Pick, allowance: float) -> bool:
    return len(pick.points) > allowance


def afford(picks: Iterable[Pick], allowance: float, answers: float = math.inf) -> list[Pick]:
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
        if left <= 0 or (answers := answers - (pick.guesses is None)) <= 0:
            break
    return taken
