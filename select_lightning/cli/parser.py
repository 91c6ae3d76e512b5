"""From the words of a command to the settings that they stand for, with presets."""

import json
from contextlib import suppress
from typing import Any

import yaml

from select_lightning.cli.config_file import read_config
from select_lightning.cli.schema import CHOICES, Setting, class_for, classes_for, is_text, with_types
from select_lightning.core.described import flattened
from select_lightning.core.errors import InputError, require
from select_lightning.strategies import QueryStrategy
from select_lightning.training import SegmentationModule

CONFIG_FLAGS = ("--config", "-c")
_OF_THE_TRAINING_MACHINE = ("engine", "weights_from")


class Arguments:
    """Later ones override earlier ones, and all override a `stored` config."""

    def __init__(self, typed: list[str], stored: dict[str, Any] | None = None) -> None:
        self.model_class: type = SegmentationModule
        self._steps: list[tuple[list[str], list[Setting]]] = []
        words = iter(part for word in typed for part in (word.split("=", 1) if word.startswith("--") else [word]))
        for flag in words:
            takes_value = flag.startswith("-") and flag not in ("-h", "--help", "--print_config")
            self._add(flag, next(words, None) if takes_value else None)
        self._add_defaults_of_strategy()
        if stored:
            self._add_stored(stored)
        for setting in (setting for setting in self.settings if setting.key == "model"):
            self.model_class = class_for("model", setting.value) or object
            expected = "the import path of a subclass of SegmentationModule"
            require(issubclass(self.model_class, SegmentationModule), "model", setting.value, expected)

    @property
    def words(self) -> list[str]:
        return [word for words, _ in self._steps for word in words]

    @property
    def settings(self) -> list[Setting]:
        return [setting for _, settings in self._steps for setting in settings]

    def choose(self, chosen: dict[str, Any]) -> None:
        """These come just after the argument that asked for them."""
        place = max(
            at for at, (_, settings) in enumerate(self._steps) if any(setting.key == "auto" for setting in settings)
        )
        words = {
            key: f"--{key}={value if isinstance(value, str) else json.dumps(value)}" for key, value in chosen.items()
        }
        self._steps.insert(place + 1, ([word for key, word in words.items() if "dataset" not in key], []))
        # The data set may be named later, and these are chosen only if they were left unset.
        self._steps.append(([word for key, word in words.items() if "dataset" in key], []))

    def _add(self, flag: str, word: str | None) -> None:
        key, value = flag.removeprefix("--"), word and read_value(word)
        if word is None or key.endswith(".help"):
            self._steps.append(([flag, *[word or ""] * bool(word)], []))
        elif flag in CONFIG_FLAGS:
            if "compare" in (config := read_config(word)):
                raise InputError(f"{word} lays out a comparison. Give it to `select-lightning compare`.")
            self._steps.append(_step_of(config, "" if word.startswith("{") else f"{word}: "))
        elif key == "model":
            self._steps.append(_step_of({"model": value if isinstance(value, dict) else {"class_path": word}}))
        else:
            key = key.replace(".init_args.", ".").removesuffix(".class_path")
            words = (
                [f"--{key}={class_named(key, word)}"]
                if key.startswith("model.") or key in CHOICES
                else [f"{flag}={word}"]
            )
            self._steps.append((words, [Setting(*item) for item in flattened({key: value})]))

    def _add_defaults_of_strategy(self) -> None:
        """They come just before the argument that last names it, so they override presets and yield to what follows."""
        steps, current, place = list[tuple[list[str], list[Setting]]](), CHOICES["query.strategy"][1], 0
        for words, settings in self._steps:
            for named in (
                class_for(setting.key, setting.value) for setting in settings if setting.key == "query.strategy"
            ):
                if named and named is not current:
                    steps.append(
                        (["--query.strategy=Random"], [])
                    )  # or one method's `passes` would pass for the next one's
                current, place = named or current, len(steps)
            steps.append((words, settings))
        defaults = current.defaults if issubclass(current, QueryStrategy) else {}
        self._steps = [*steps[:place], ([f"--{key}={value}" for key, value in defaults.items()], []), *steps[place:]]

    def _add_stored(self, stored: dict[str, Any]) -> None:
        """It may come from anyone, so no class that it names is imported unless the command names it too."""
        model = {
            key: value for key, value in stored["model"].items() if key not in (*_OF_THE_TRAINING_MACHINE, "extras")
        }
        named, checked = {str(setting.value) for setting in self.settings}, list[Setting]()
        for setting, hint, _ in with_types(
            Setting(*item) for item in flattened({"data": stored["data"], "model": model})
        ):
            key, value = setting.key, setting.value
            if key in (*CHOICES, "model") or (key.count(".") > 1 and not is_text(value, hint)):
                if value is not None and str(value) not in (*named, *(classes_for(key) if key in CHOICES else ())):
                    raise InputError(
                        f"The checkpoint was trained with the class {value}. To import it, pass --{key} {value}"
                    )
            elif not is_text(value, hint):
                raise InputError(f"The checkpoint's setting {key} is {value!r}, which it cannot be. Use another copy.")
            checked.append(setting)
        self._steps.insert(0, (_step_of({"data": stored["data"], "model": model})[0], checked))


def class_named(key: str, typed: str) -> str:
    """In the spelling that the parser knows."""
    found = class_for(key, typed) if key in CHOICES and "." not in typed else None
    return found.__name__ if found else typed


def read_value(word: str) -> Any:
    with suppress(yaml.YAMLError):
        return yaml.safe_load(word)
    return word


def _step_of(config: dict[str, Any], source: str = "") -> tuple[list[str], list[Setting]]:
    config = json.loads(json.dumps(config, default=str))
    settings = [Setting(*item, source) for item in flattened(config)]
    if isinstance(model := config.get("model"), dict):  # the parser is made for the model's class
        model |= model.pop("init_args", None) or {}
        model.pop("class_path", None)
    for key in CHOICES:
        section, name = key.split(".")
        if not isinstance(group := config.get(section), dict) or name not in group:
            continue
        if (value := group[name]) is None:  # left empty, it changes nothing
            del group[name]
        elif isinstance(value, str):
            group[name] = class_named(key, value)
        elif isinstance(value, dict) and isinstance(value.get("class_path"), str):
            value["class_path"] = class_named(key, value["class_path"])
    return ["--config", json.dumps(config, ensure_ascii=False)], settings
