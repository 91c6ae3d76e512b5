"""Following classes from one list of their names to another."""

from collections.abc import Collection, Sequence

from select_lightning.core.errors import InputError
from select_lightning.core.words import name_key


def match_classes(before: Sequence[str], now: Sequence[str], labelled: Collection[int] = ()) -> list[int | None]:
    """The new index of each earlier class, or None for one that is gone, which none of `labelled` may be.

    A class keeps its name wherever it moves. A new name in the place of one that is gone is the same class, renamed.
    """
    index_of, earlier = {name_key(name): index for index, name in enumerate(now)}, set(map(name_key, before))
    matched = [index_of.get(name_key(name)) for name in before]
    nothing_moved = all(new in (None, old) for old, new in enumerate(matched))
    for old, name in enumerate(before):
        if matched[old] is None and nothing_moved and old < len(now) and name_key(now[old]) not in earlier:
            matched[old] = old
        if matched[old] is None and old in labelled:
            raise InputError(
                f"The class {name!r} has labels, and is no longer among the classes. Restore it. "
                "To rename it, put the new name in its place and move no other class."
            )
    return matched


def class_changes(before: Sequence[str], now: Sequence[str]) -> list[str]:
    matched = match_classes(before, now)
    fates = ((name, None if new is None else now[new]) for name, new in zip(before, matched, strict=True))
    changes = [f"class {old} is " + (f"renamed {new}" if new else "removed") for old, new in fates if old != new]
    changes += [f"class {name} is new" for index, name in enumerate(now) if index not in matched]
    return changes or ["the classes have another order"] * (list(before) != list(now))
