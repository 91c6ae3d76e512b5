"""Objects that remember how they were made, so that a checkpoint can say so in plain values."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, is_dataclass
from inspect import signature
from pathlib import Path
from typing import Any, Self

from select_lightning.core.errors import InputError


class Described:
    arguments: dict[str, Any]
    """Of the constructor, as a config has them. Those that no config could hold are left out."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        made, given = super().__new__(cls), {}
        with suppress(TypeError):  # the constructor says what is wrong
            given = dict(list(signature(cls.__init__).bind_partial(made, *args).arguments.items())[1:]) | kwargs
        vars(made)["arguments"] = {name: found for name, value in given.items() if (found := _plain(value)) is not ...}
        return made

    @property
    def description(self) -> dict[str, Any]:
        return {"class_path": class_path(type(self)), "init_args": self.arguments}


def class_path(kind: type) -> str:
    """Ours go by the package that offers them."""
    module = kind.__module__
    return (
        f"{'.'.join(module.split('.')[:2]) if module.startswith('select_lightning.') else module}.{kind.__qualname__}"
    )


def loaded_class(path: str) -> type:
    """A stored config may come from anyone, so nothing that it names is imported."""
    if found := [kind for kind in _subclasses(Described) if path in (class_path(kind), kind.__name__)]:
        return found[-1]
    raise InputError(f"The stored settings name the class {path}, which is never imported unasked. Import it first.")


def build(value: Any, class_at: Callable[[str], type] = loaded_class) -> Any:
    """The objects that a config's value describes."""
    if isinstance(value, list):
        return [build(item, class_at) for item in value]
    if not isinstance(value, Mapping):
        return value
    if "class_path" not in value:
        return {name: build(item, class_at) for name, item in value.items()}
    return class_at(value["class_path"])(
        **build(value.get("init_args") or {}, class_at), **value.get("dict_kwargs", {})
    )


def flattened(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Settings under the dotted keys that users type, with our classes under their short names."""
    for key, value in config.items():
        if key == "class_path":
            yield prefix.rstrip("."), value.rsplit(".", 1)[1] if str(value).startswith("select_lightning.") else value
        elif isinstance(value, dict) and key != "classes":
            yield from flattened(value, prefix if key == "init_args" else f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _subclasses(kind: type) -> list[type]:
    children: list[type] = kind.__subclasses__()
    return [found for child in children for found in (child, *_subclasses(child))]


def _plain(value: Any) -> Any:
    if isinstance(value, Described):
        return value.description
    if is_dataclass(value) and not isinstance(value, type):
        value = asdict(value)
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()} if _plain(list(value.values())) is not ... else ...
    if isinstance(value, list | tuple | range):
        return ... if ... in (items := [_plain(item) for item in value]) else items
    return (
        str(value) if isinstance(value, Path) else value if type(value) in (type(None), bool, int, float, str) else ...
    )
