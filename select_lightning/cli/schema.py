"""What each setting may be, by the constructor that takes it."""

import types
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, is_dataclass
from difflib import get_close_matches
from importlib import import_module
from inspect import Parameter, isabstract, isclass, signature
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Literal, Union, get_args, get_origin

from jsonargparse import ArgumentError, ArgumentParser
from lightning.pytorch import Trainer

from select_lightning.active import ActiveQueryCallback
from select_lightning.data import ActiveDataModule
from select_lightning.datasets import Dataset, SemanticPOSS
from select_lightning.models import SPVCNN, Backbone
from select_lightning.runs.wandb_mirror import WandbSettings
from select_lightning.strategies import QueryStrategy, Random, Select
from select_lightning.training import SegmentationModule

CHOICES: dict[str, tuple[type, type]] = {
    "data.dataset": (Dataset, SemanticPOSS),
    "model.backbone": (Backbone, SPVCNN),
    "query.strategy": (QueryStrategy, Select),
    "query.first_round": (QueryStrategy, Random),
}
"""The settings that name a class: its family, and the default."""
GROUPS: dict[str, type] = {
    **{"data": ActiveDataModule, "model": SegmentationModule, "query": ActiveQueryCallback},
    **{"wandb": WandbSettings, "trainer": Trainer},
}
_SINGLE = {
    "auto": bool,
    "run_dir": Path,
    "seed_everything": int,
    "ckpt_path": str | None,
    "optimizer": Any,
    "lr_scheduler": Any,
}
_IN_WORDS: dict[Any, str] = {
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    str: "text",
    list: "a list such as [07, 08]",
}


@dataclass(frozen=True)
class Setting:
    key: str
    value: Any
    source: str = ""
    """The file that it stands in, as the start of a message."""


def classes_for(key: str) -> dict[str, type]:
    family = CHOICES[key][0]
    offered = vars(import_module(family.__module__.rpartition(".")[0])).items()
    return {
        name: kind
        for name, kind in sorted(offered)
        if isclass(kind) and issubclass(kind, family) and not isabstract(kind)
    }


def class_for(key: str, name: object) -> type | None:
    """One of ours, in any case since papers write SELECT and nuScenes, or an import path."""
    ours = {short.lower(): kind for short, kind in classes_for(key).items()} if key in CHOICES else {}
    with suppress(ImportError, AttributeError, ValueError):
        found = ours.get(str(name).strip().lower()) or resolve_name(str(name))
        return found if isclass(found) else None
    return None


def parameters_of(kind: type) -> dict[str, Parameter]:
    """Those of its parents too, where it passes further keywords on."""
    found = signature(kind.__init__, eval_str=True).parameters  # type: ignore[misc]
    named = {
        name: taken
        for name, taken in list(found.items())[1:]
        if taken.kind not in (taken.VAR_KEYWORD, taken.VAR_POSITIONAL)
    }
    passes_on = kind.__base__ and any(taken.kind is taken.VAR_KEYWORD for taken in found.values())
    return (parameters_of(kind.__base__) if passes_on and kind.__base__ else {}) | named


def with_types(settings: Iterable[Setting]) -> Iterator[tuple[Setting, Any, dict[str, type]]]:
    """Each with its type, or None if no constructor takes it; and the class that each key names by then."""
    owners = GROUPS | {key: default for key, (_, default) in CHOICES.items()}
    for setting in settings:
        parent, _, name = setting.key.removesuffix("+").rpartition(".")
        if parent not in owners and (above := parent.rpartition("."))[0] in owners:
            hint = getattr(parameters_of(owners[above[0]]).get(above[2]), "annotation", None)
            owners |= {parent: hint} if is_dataclass(hint) and isclass(hint) else {}
        taken = parameters_of(owners[parent]).get(name) if parent in owners else None
        is_free = setting.key == "model" or setting.key.startswith(
            ("optimizer.", "lr_scheduler.", "trainer.logger", "trainer.callbacks")
        )
        yield setting, Any if is_free else taken.annotation if taken else _SINGLE.get(setting.key), owners
        if setting.key in (*CHOICES, "model", "query.unit") and (named := class_for(setting.key, setting.value)):
            owners[setting.key] = named


def is_text(value: Any, hint: Any) -> bool:
    """Whether the parser keeps any strings as they are. It would follow others as a class or a file."""
    arms = _arms(hint)
    if isinstance(value, list):
        return all(any(is_text(item, inner) for arm in arms for inner in get_args(arm) or [None]) for item in value)
    return not isinstance(value, str) or any(
        arm in (str, Path) or (get_origin(arm) is Literal and value in get_args(arm)) for arm in arms
    )


def first_fault(settings: list[Setting], command: str) -> str | None:
    """One line in place of jsonargparse's account of every type that it tried."""
    owners: dict[str, type] = {}
    for setting, hint, owners in with_types(settings):
        key, value = setting.key, setting.value
        if hint is None and key not in GROUPS:
            known = [*_SINGLE, *(f"{parent}.{name}" for parent, kind in owners.items() for name in parameters_of(kind))]
            close = get_close_matches(key.lower(), known, n=1, cutoff=0.8)
            return f"{setting.source}{key} is not a setting. " + (
                f"Did you mean {close[0]}?" if close else f"See {command} --help."
            )
        if key in CHOICES and value is not None and not issubclass(class_for(key, value) or object, CHOICES[key][0]):
            return (
                f"{setting.source}{key} is {value!r}; it must be {', '.join(classes_for(key))}, "
                "or the import path of your own class."
            )
        if key not in CHOICES and hint is not None and not _accepts(hint, value):
            return f"{setting.source}{key} is {value!r}; it must be {_in_words(hint)}."
    given = {setting.key for setting in settings}
    for key in CHOICES.keys() & owners.keys():
        for name, taken in parameters_of(owners[key]).items():
            if taken.default is taken.empty and f"{key}.{name}" not in given:
                return f"{key}.{name} is required for {owners[key].__name__}. Set it."
    return None


def _accepts(hint: Any, value: Any) -> bool:
    try:
        (parser := ArgumentParser(exit_on_error=False)).add_argument("--value", type=hint)
        parser.parse_object({"value": value})
    except ArgumentError:
        return False
    return True


def _arms(hint: Any) -> tuple[Any, ...]:
    return get_args(hint) if get_origin(hint) in (Union, types.UnionType) else (hint,)


def _in_words(hint: Any) -> str:
    kinds = (
        f"one of {', '.join(map(repr, get_args(arm)))}"
        if get_origin(arm) is Literal
        else _IN_WORDS.get(get_origin(arm) or arm)
        for arm in _arms(hint)
    )
    return " or ".join(filter(None, kinds)) or "of another kind; see --help"
