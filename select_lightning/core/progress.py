"""How a long pass reports its progress without knowing who is watching."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TypeAlias

Advance: TypeAlias = Callable[[int], None]
Progress: TypeAlias = Callable[[str, int], AbstractContextManager[Advance]]
"""Given a description and a total, opens a task and hands back the function that advances it."""


def silent(description: str, total: int) -> AbstractContextManager[Advance]:
    return nullcontext(lambda done: None)
