"""Which settings make a run the experiment it is."""

from collections.abc import Iterator
from typing import Any

from select_lightning.core.errors import InputError

_SECTIONS = ("seed_everything", "data", "model", "query")
_OF_THE_MACHINE = (
    "data.root",
    "data.num_workers",
    "data.test_split",
    "model.engine",
    "model.weights_from",
    "query.answers_from",
)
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


def require_same_experiment(stored: dict[str, Any], given: dict[str, Any], owner: str) -> None:
    before, now = _experiment(stored), _experiment(given)
    # A key that only one side has belongs to a class that differs, which is named, or to a newer release.
    changes = [
        f"{key} was {value} and is now {now[key]}" for key, value in before.items() if now.get(key, value) != value
    ]
    if changes:
        raise InputError(
            f"The settings differ from those of {owner}: {'; '.join(changes)}. "
            "Restore them to resume, or start a new run with another --run_dir and no --ckpt_path."
        )


def _experiment(config: dict[str, Any]) -> dict[str, Any]:
    return {
        key: value
        for key, value in flattened(config)
        if key in _OF_THE_TRAINER or (key.split(".")[0] in _SECTIONS and key not in _OF_THE_MACHINE)
    }


def flattened(config: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Settings under the dotted keys that users type, with classes under their short names."""
    for key, value in config.items():
        if key == "class_path":
            yield prefix.rstrip("."), value.rsplit(".", 1)[1] if value.startswith("select_lightning.") else value
        elif isinstance(value, dict):
            yield from flattened(value, prefix if key == "init_args" else f"{prefix}{key}.")
        else:
            yield prefix + key, value
