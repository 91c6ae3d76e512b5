"""The error that users can fix themselves."""


class InputError(ValueError):
    """Bad config or data. The message names the key or file and the remedy, and is shown without a traceback."""


def require(holds: bool, key: str, value: object, expected: str) -> None:
    """Refuse a setting that is out of its range."""
    if not holds:
        raise InputError(f"{key} is {value!r}; it must be {expected}.")
