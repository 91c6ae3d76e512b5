"""Which runs some folders hold, and which of them make one row."""

import json
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from select_lightning.core.errors import InputError
from select_lightning.core.settings import differences
from select_lightning.core.words import natural
from select_lightning.io.files import replace_text
from select_lightning.io.run_files import RunFiles
from select_lightning.reports.groups import Group
from select_lightning.reports.run import Run


@dataclass(frozen=True)
class Layout:
    """What `compare` keeps in its folder."""

    classes: list[str] = field(default_factory=list)
    arguments: dict[str, list[str]] = field(default_factory=dict)
    """Those that make each row from the base."""

    @classmethod
    def read(cls, folder: Path) -> Self:
        try:
            stored = dict(json.loads(path.read_bytes())) if (path := folder / "comparison.json").exists() else {}
            return cls(list(stored.get("classes", [])), dict(stored.get("arguments", {})))
        except (ValueError, TypeError):
            raise InputError(f"{path} is damaged. Remove it, and run compare again.") from None

    def write(self, folder: Path) -> None:
        replace_text(folder / "comparison.json", json.dumps({"format_version": 2, **asdict(self)}, indent=2) + "\n")


def find_groups(folders: Sequence[Path], classes: Sequence[str]) -> tuple[list[Group], list[str]]:
    """The rows, and what is to be said of those that lack runs. Folders named seedN in one parent are a row."""
    found, seen = dict[Path, list[RunFiles]](), set[Path]()
    for folder in folders:
        if not (runs := list(_run_folders(Path(os.path.normpath(folder.absolute()))))):
            raise InputError(f"{folder} holds no run. Name a run_dir of fit or compare.")
        for run in sorted(runs, key=lambda run: (run.is_symlink(), natural(str(run)))):
            if run.resolve() not in seen:
                seen.add(run.resolve())
                found.setdefault(run.parent if re.fullmatch(r"seed\d+", run.name) else run, []).append(RunFiles(run))
    groups, cautions = [], []
    for name, members in zip(_names(list(found)), found.values(), strict=True):
        finished = [files for files in members if files.summary.exists() and files.summarised()["status"] == "finished"]
        if missing := ", ".join(files.path.name for files in members if files not in finished):
            cautions.append(
                f"{name} leaves out what has not finished: {missing}."
                if finished
                else f"{name} is left out: no run of it has finished."
            )
        groups += (alike := _alike(name, [Run.read(files, classes) for files in finished]))
        if alike[1:]:
            cautions.append(f"The runs of {name} differ by more than their seeds, so they are shown apart.")
    return groups, cautions


def _run_folders(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Failed runs too, which may have left only a log, and linked ones, even if the link is broken."""
    files, is_seed = RunFiles(folder), re.fullmatch(r"seed\d+", folder.name)
    if (
        (above and not folder.exists())
        or files.rounds.exists()
        or files.checkpoint.exists()
        or is_seed
        or (folder / ".lock").exists()
    ):
        yield folder
    if folder.is_dir() and folder.resolve() not in above:
        for inner in folder.iterdir():
            if (inner.is_dir() or (inner.is_symlink() and not inner.exists())) and not inner.name.startswith(
                (".", "wandb")
            ):
                yield from _run_folders(inner, above | {folder.resolve()})


def _names(homes: list[Path]) -> list[str]:
    """As few of each path's last parts as tell it from the others."""
    uses = Counter(home.parts[-count:] for home in homes for count in range(1, len(home.parts) + 1))
    ends = ((home.parts[-count:] for count in range(1, len(home.parts) + 1)) for home in homes)
    return ["/".join(next(end for end in of_home if uses[end] == 1)) for of_home in ends]


def _alike(name: str, runs: list[Run]) -> list[Group]:
    """Runs with other settings or data are not averaged."""
    kinds: list[list[Run]] = []
    for run in runs:
        if kind := next((kind for kind in kinds if not _differences(kind[0], run)), None):
            kind.append(run)
        else:
            kinds.append([run])
    groups = [Group(name, kind) for kind in kinds[:1]]
    for kind in kinds[1:]:
        groups.append(Group(f"{name}/{kind[0].files.path.name} (another {_differences(runs[0], kind[0])[0]})", kind))
    return groups


def _differences(one: Run, other: Run) -> list[str]:
    configs: list[dict[str, Any]] = [run.files.configured() for run in (one, other) if run.files.config.exists()]
    facts = {"strategy": "strategy", "dataset": "data set", "support": "validation set", "pool_points": "training set"}
    return [
        *(differences(*configs) if configs[1:] else ()),
        *(words for key, words in facts.items() if one.summary.get(key) != other.summary.get(key)),
    ]
