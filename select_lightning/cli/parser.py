"""Parsing with presets, and errors short enough to read."""

import json
import re
from difflib import get_close_matches
from importlib import import_module
from inspect import isabstract, isclass
from typing import Any

import yaml
from jsonargparse import ArgumentError, ArgumentParser, Namespace

from select_lightning.cli.config_file import overlay_of, read_config
from select_lightning.core.errors import InputError
from select_lightning.datasets import Dataset, SemanticPOSS
from select_lightning.models import SPVCNN, Backbone
from select_lightning.runs.settings import flattened
from select_lightning.strategies import QueryStrategy, Random, Select

CHOICES: dict[str, tuple[type, type]] = {
    "data.dataset": (Dataset, SemanticPOSS),
    "model.backbone": (Backbone, SPVCNN),
    "query.strategy": (QueryStrategy, Select),
    "query.first_round": (QueryStrategy, Random),
}
"""The settings that name a class: its family, and the default."""
CONFIG_FLAGS = ("--config", "-c")
_SPLIT = tuple(f"--{key}=" for key in ("config", *CHOICES))
_NOISE = (
    "Does not validate",
    "Subtypes:",
    "Errors:",
    "Given value",
    "Expected a <class 'NoneType'>",
    "Expected a path",
)
_UNKNOWN_KEY = (
    r"Group '(.+)' does not accept option '(.+)'",
    r'(?s)Parser key "([^"]+)".*Option \'([^\']+)\' is not accepted',
    r"Option '(.+)' is not accepted",
    r"unrecognized arguments: --([^\s=]+)",
)
_IN_WORDS = {"int": "a whole number", "float": "a number", "bool": "true or false", "list": "a list such as [07, 08]"}


def parse(parser: ArgumentParser, arguments: list[str], base: dict[str, Any] | None) -> Namespace:
    """Later arguments override earlier ones, and all override `base`.

    A method's overlay comes just before the argument that last names the strategy.
    """
    words = [part for word in arguments for part in (word.split("=", 1) if word.startswith(_SPLIT) else [word])]
    steps: list[tuple[list[str], str]] = [(["--config", _as_argument(base)], "")] if base else []
    overlay: tuple[int, dict[str, Any]] = 0, {}
    named = CHOICES["query.strategy"][1].__name__
    for word in words:
        flag, strategy, source = steps[-1][0][0] if steps and len(steps[-1][0]) == 1 else "", None, ""
        if flag in CONFIG_FLAGS:
            if "compare" in (config := read_config(word)):
                raise InputError(f"{word} lays out a comparison. Give it to `select-lightning compare`.")
            source, word = "" if word.startswith("{") else f"{word}: ", _as_argument(config)
            strategy = config["query"].get("strategy") if isinstance(config.get("query"), dict) else None
        elif flag[2:] in CHOICES:
            word = class_named(flag[2:], word)
            strategy = read_value(word) if flag == "--query.strategy" else None
        else:
            steps.append(([word], ""))
            continue
        steps[-1] = [flag, word], source
        if name := strategy.get("class_path") if isinstance(strategy, dict) else strategy:
            if named != (short := str(name).removeprefix("select_lightning.strategies.")):
                # Or one method's `passes` would be taken for the next one's.
                steps.insert(-1, (["--query.strategy", "Random"], ""))
            overlay, named = (len(steps) - 1, overlay_of(short)), short
    if overlay[1]:
        steps.insert(overlay[0], (["--config", _as_argument(overlay[1])], ""))

    def up_to(end: int) -> list[str]:
        return [word for own, _ in steps[:end] for word in own]

    try:
        return parser.parse_args(up_to(len(steps)))
    except ArgumentError as error:
        # The parser does not say which file was at fault, so parse up to each in turn.
        guilty = (
            source for at, (_, source) in enumerate(steps) if source and _fails_only_with_last(parser, up_to(at + 1))
        )
        raise InputError(next(guilty, "") + explain(str(error), parser)) from None


def class_named(key: str, typed: str) -> str:
    """Papers write SELECT and nuScenes."""
    return next((name for name in _classes_for(key) if name.lower() == typed.strip().lower()), typed)


def read_value(word: str) -> Any:
    try:
        return yaml.safe_load(word)
    except yaml.YAMLError:
        return word


def _as_argument(config: dict[str, Any]) -> str:
    for key in CHOICES:
        section, name = key.split(".")
        if not isinstance(settings := config.get(section), dict) or name not in settings:
            continue
        if (value := settings[name]) is None:  # left empty, it changes nothing
            del settings[name]
        elif isinstance(value, str):
            settings[name] = class_named(key, value)
        elif isinstance(value, dict) and isinstance(value.get("class_path"), str):
            value["class_path"] = class_named(key, value["class_path"])
    return json.dumps(config, default=str, ensure_ascii=False)


def _fails_only_with_last(parser: ArgumentParser, words: list[str]) -> bool:
    def fails(some: list[str]) -> bool:
        try:
            parser.parse_args(some)
        except ArgumentError:
            return True
        return False

    return fails(words) and not fails(words[:-2])


def explain(message: str, parser: ArgumentParser) -> str:
    """One line in place of jsonargparse's account of every type that it tried."""
    for pattern in _UNKNOWN_KEY:
        if found := re.search(pattern, message):
            key = ".".join(found.groups())
            known = [name for name, _ in flattened(parser.parse_args([]).as_dict())]
            close = get_close_matches(key.lower(), known, n=1, cutoff=0.8)
            remedy = f"Did you mean {close[0]}?" if close and close[0] != key else f"See {parser.prog} --help."
            return f"{key} is not a setting. {remedy}"
    lines = [line.strip(" -") for line in message.splitlines()]
    reason = " ".join(line for line in lines if line and not line.startswith((*_NOISE, "Parser key")))
    if not (named := re.match(r'Parser key "([^"]+)"', message)):
        return reason
    key = named[1]
    if found := re.search(r"Expected a dot import path string: (.*)", reason):
        names = ", ".join(_classes_for(key)) or "a known name"
        return f"{key} is {found[1]!r}; it must be {names}, or the import path of your own class."
    if found := re.search(r"Expected an? (?:<class '(\w+)'>|typing.Literal\[(.*?)\])", reason):
        given = re.findall(r"(?:Got|Given) value: (.*)", message)
        inner = re.findall(r'Parser key "([^"]+)"', message)
        expected = f"one of {found[2]}" if found[2] else _IN_WORDS.get(found[1], found[1])
        value = f" is {given[0]!r}; it" if given else ""
        return f"{'.'.join(inner)}{value} must be {expected}."
    return f"{key}: {reason}"


def _classes_for(key: str) -> list[str]:
    if key not in CHOICES:
        return []
    family = CHOICES[key][0]
    offered = vars(import_module(family.__module__.rpartition(".")[0])).items()
    return sorted(name for name, own in offered if isclass(own) and issubclass(own, family) and not isabstract(own))
