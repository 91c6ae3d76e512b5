"""The most that is accepted. Past these, a quick refusal is better than hours of swapping."""

from pathlib import Path

from select_lightning.core.errors import InputError

MAX_POINTS = 100_000_000
MAX_SCANS = 1_000_000
MAX_CLASSES = 1_000
MAX_METRES_ACROSS = 100_000
"""Beyond this, float32 coordinates would be off by centimetres."""


def require_few_enough(points: int, path: Path) -> None:
    if points > MAX_POINTS:
        raise InputError(
            f"{path} has {points:,} points or more, over the limit of {MAX_POINTS:,}. Split it into parts."
        )
