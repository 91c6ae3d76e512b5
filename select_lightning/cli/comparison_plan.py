"""What `compare` is asked to run: rows that vary a base config, and seeds."""

import json
import re
from argparse import Namespace
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from select_lightning.cli.config_file import listed, read_config
from select_lightning.cli.parser import class_named
from select_lightning.core.errors import InputError, require

_KEYS = ("base", "strategies", "variations", "seeds", "classes", "simulate")
_SIMULATOR_KEYS = ("frames", "column_step", "seed")
SIMULATED = ".scans"
"""In the comparison's folder."""


@dataclass(frozen=True)
class ComparisonPlan:
    base: list[str]
    """Arguments of fit."""
    rows: dict[str, list[str]]
    """Each row's own arguments, which come last."""
    seeds: list[int]
    classes: list[str]
    run_dir: Path
    jobs: int | None
    simulate: dict[str, int] | None
    """The options of the simulator, if the runs are to use scans of its making."""

    @classmethod
    def of(cls, options: Namespace) -> Self:
        base, section, run_dir = list[str](), dict[str, Any](), "runs/compare"
        for name in options.config:
            config = read_config(name)
            if (table := config.pop("compare", None)) is None:
                base += ["--config", name]
                continue
            known = isinstance(table, dict) and set(table) <= set(_KEYS)
            require(
                known,
                f"{name}: compare",
                table if isinstance(table, str) else list(table),
                f"a section with some of {', '.join(_KEYS)}",
            )
            section, run_dir = section | table, config.pop("run_dir", run_dir)
            base += _as_arguments([*listed(table.get("base")), config])

        if options.strategies or options.variations:
            section |= {"strategies": options.strategies, "variations": None}
        rows = [
            (name := class_named("query.strategy", str(typed)), [f"--query.strategy={name}"])
            for typed in listed(section.get("strategies"))
        ]
        variations = section.get("variations") or {}
        require(isinstance(variations, dict), "compare.variations", variations, "names, each with its settings")
        rows += [(str(name), _as_arguments(listed(settings))) for name, settings in variations.items()]
        rows += [(Path(name).name.removesuffix(".yaml"), ["--config", name]) for name in options.variations]
        if not rows:
            raise InputError(
                "There is nothing to compare. Add --strategies Select Random, or --variations and configs."
            )
        uses = Counter(name.casefold() for name, _ in rows)
        for name, _ in rows:
            usable = uses[name.casefold()] == 1 and re.fullmatch(r"[^/\\\0]{1,200}", name) and name.strip(". ")
            require(bool(usable), "A row's name", name, "used once, and fit for a folder")
        seeds = options.seeds or listed(section.get("seeds")) or [0, 1, 2]
        require(
            all(isinstance(seed, int) and 0 <= seed < 2**32 for seed in seeds), "seeds", seeds, "whole numbers from 0"
        )
        require(options.jobs is None or options.jobs >= 1, "--jobs", options.jobs, "at least 1")
        classes = [str(name) for name in listed(section.get("classes"))]
        folder = Path(options.run_dir or run_dir).expanduser()
        if (simulate := section.get("simulate")) is not None:
            known = isinstance(simulate, dict) and all(
                key in _SIMULATOR_KEYS and type(value) is int for key, value in simulate.items()
            )
            require(known, "compare.simulate", simulate, f"whole numbers for some of {', '.join(_SIMULATOR_KEYS)}")
            base.append(f"--data.root={folder / SIMULATED}")
        seeds = list(dict.fromkeys(seeds))
        return cls([*base, *options.settings], dict(rows), seeds, classes, folder, options.jobs, simulate)


def _as_arguments(configs: list[Any]) -> list[str]:
    """Each is the name of a config, or its settings."""
    texts = (
        given if isinstance(given, str) else json.dumps(given, default=str, ensure_ascii=False) for given in configs
    )
    return [word for text in texts for word in ("--config", text)]
