"""Which settings make a run the experiment it is, and how a run may grow."""

import math
from typing import Any

from select_lightning.core.described import flattened
from select_lightning.core.errors import InputError

_SECTIONS = ("seed_everything", "data", "model", "query", "optimizer", "lr_scheduler")
_OF_THE_MACHINE = ("data.root", "data.num_workers", "data.test_split", "model.engine", "model.weights_from")
_OF_THE_TRAINER = (
    "trainer.accumulate_grad_batches",
    "trainer.gradient_clip_algorithm",
    "trainer.gradient_clip_val",
    "trainer.limit_train_batches",
    "trainer.limit_val_batches",
    "trainer.max_epochs",
    "trainer.max_steps",
    "trainer.precision",
)
_MAY_RISE = (
    *("trainer.max_epochs", "trainer.max_steps", "query.rounds", "query.budget", "query.round_budget", "query.share"),
    *("query.per_scan", "query.answers", "query.round_answers", "query.max_scans"),
)
_JUDGED_BY_THE_DATA = (
    *("data.train_split", "data.val_split", "data.dataset.frames", "data.dataset.pattern"),
    *("data.dataset.classes", "data.dataset.ignore", "data.dataset.columns"),
)
"""What counts is which scans and classes they lead to."""
_FOR_PEOPLE = ("query.answers_from", "query.labels_from_files", "data.dataset.label_field", "data.dataset.label_file")
"""They bring labels into the answer store, and take none away."""


def require_same_experiment(stored: dict[str, Any], given: dict[str, Any], owner: str) -> None:
    _refuse(differences(stored, given), owner)


def differences(one: dict[str, Any], other: dict[str, Any]) -> dict[str, tuple[Any, Any]]:
    """Between two runs, the seed aside."""
    return {key: values for key, values in _changes(one, other).items() if key != "seed_everything"}


def growth(stored: dict[str, Any], given: dict[str, Any], owner: str) -> list[str]:
    """The settings that have risen, in words. Refuses any change that is no growth."""
    free = (*_JUDGED_BY_THE_DATA, *_FOR_PEOPLE * (given["query"]["oracle"] == "human"))
    changes = {key: values for key, values in _changes(stored, given).items() if not key.startswith(free)}
    risen = {key: (old, new) for key, (old, new) in changes.items() if key in _MAY_RISE and _size(new) > _size(old)}
    _refuse({key: values for key, values in changes.items() if key not in risen}, owner)
    return _in_words(risen)


def _changes(stored: dict[str, Any], given: dict[str, Any]) -> dict[str, tuple[Any, Any]]:
    before, now = _experiment(stored), _experiment(given)
    if before.get("query.answers_from"):  # it has been read, so it may have moved or gone
        del before["query.answers_from"]
    # A key that only one side has belongs to a class that differs, which is named, or to a newer release.
    return {key: (value, now[key]) for key, value in before.items() if now.get(key, value) != value}


def _size(value: float | None) -> float:
    return math.inf if value is None or value == -1 else value


def _in_words(changes: dict[str, tuple[Any, Any]]) -> list[str]:
    return [f"{key} was {old} and is now {new}" for key, (old, new) in changes.items()]


def _refuse(changes: dict[str, tuple[Any, Any]], owner: str) -> None:
    if changes:
        raise InputError(
            f"The settings differ from those of {owner}: {'; '.join(_in_words(changes))}. "
            "Restore them to resume, or start a new run with another --run_dir and no --ckpt_path."
        )


def _experiment(config: dict[str, Any]) -> dict[str, Any]:
    return {
        key: value
        for key, value in flattened(config)
        if key in _OF_THE_TRAINER or (key.split(".")[0] in _SECTIONS and key not in _OF_THE_MACHINE)
    }
