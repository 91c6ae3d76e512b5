"""The error that users can fix themselves."""

import math


class InputError(ValueError):
    """Bad config or data. The message names the key or file and the remedy, and is shown without a traceback."""


def require(holds: bool, key: str, value: object, expected: str) -> None:
    """Refuse a setting that is out of its range."""
    if not holds:
        raise InputError(f"{key} is {value!r}; it must be {expected}.")


def require_between(key: str, value: float | None, low: float, high: float = math.inf) -> None:
    """For a setting that may also be unset."""
    expected = f"at least {low:,}" if high == math.inf else f"from {low:,} to {high:,}"
    require(value is None or low <= value <= high, key, value, expected)
