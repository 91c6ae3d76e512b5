"""Finding and reading what `--config` names."""

import re
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import yaml

from select_lightning.core.errors import InputError
from select_lightning.io.run_files import RunFiles

PRESETS = Path(__file__).parents[1] / "configs"


def find_config(name: str) -> Path:
    """A file if there is one, and otherwise a packaged preset."""
    given = Path(name).expanduser()
    if given.exists() and not given.is_dir():
        return given
    presets = {path.relative_to(PRESETS).as_posix(): path for path in sorted(PRESETS.rglob("*.yaml"))}
    if preset := presets.get(name.lower().removesuffix(".yaml") + ".yaml"):
        return preset
    close = get_close_matches(name.lower(), presets, n=3, cutoff=0.7) or [
        preset for preset in presets if "/" not in preset
    ]
    raise InputError(f"--config {name} is neither a file nor a preset. Presets include {', '.join(close)}.")


def read_config(name: str) -> dict[str, Any]:
    """`name` may also be the settings themselves, in braces."""
    path = None if name.startswith("{") else find_config(name)
    try:
        config = yaml.load(path.read_bytes() if path else name, _StrictLoader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{name}{line} is not valid YAML: {error.problem}.") from None
    except yaml.YAMLError:
        raise InputError(f"{name} is not UTF-8 text. Save it as UTF-8.") from None
    if not isinstance(config, dict | None):
        raise InputError(f"{name} must hold settings as 'key: value', as the presets do.")
    if path and config and "run_dir" in config and (run := RunFiles(path.parent)).config == path and run.holds_a_run:
        config["run_dir"] = str(run.path)  # wherever it has been moved or copied to
    # A section whose lines are all commented out changes nothing.
    return {key: value for key, value in (config or {}).items() if value is not None}


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


class _StrictLoader(yaml.SafeLoader):
    """YAML would let a second `query:` section silently replace the first."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"'{key.value}' is set twice; keep one", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)

    def construct_whole_number(self, node: yaml.ScalarNode) -> int | str:
        """YAML would read the folder 010 as 8."""
        return node.value if re.fullmatch(r"0[0-9]+", node.value) else self.construct_yaml_int(node)


_StrictLoader.add_constructor("tag:yaml.org,2002:int", _StrictLoader.construct_whole_number)
