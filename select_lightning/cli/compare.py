"""select-lightning compare"""

import json
from argparse import Namespace
from contextlib import suppress
from typing import Any

import torch

from select_lightning.cli.comparison_plan import SIMULATED, ComparisonPlan
from select_lightning.cli.experiment import Experiment
from select_lightning.cli.jobs import Job, run_all, slots
from select_lightning.cli.report import report
from select_lightning.cli.schema import classes_for
from select_lightning.core.errors import InputError, require
from select_lightning.core.settings import require_same_experiment
from select_lightning.core.words import counted
from select_lightning.datasets.simulator import simulate
from select_lightning.reports.finding import Layout
from select_lightning.runs.folder import RunFolder


def run(options: Namespace) -> None:
    plan = ComparisonPlan.of(options)
    if plan.simulate is not None and not any((scans := plan.run_dir / SIMULATED).glob("*")):
        simulate(scans, **plan.simulate)
    # Every row is parsed before any runs, so that a slip in the last is not found hours later.
    configs = {name: _checked(plan, name) for name in plan.rows}
    layout = Layout.read(plan.run_dir)
    _require_same_base(plan, layout, configs)
    planned = [_job(plan, name, seed, config) for seed in plan.seeds for name, config in configs.items()]
    jobs, failed = [job for job in planned if job], []
    Layout(plan.classes or layout.classes, layout.arguments | plan.rows).write(plan.run_dir)
    for job in jobs:  # so that a report names the runs that never started
        job.log.parent.mkdir(parents=True, exist_ok=True)
        job.log.touch()

    trainers = [config["trainer"] for config in configs.values()]
    gpus = 0 if all(trainer["accelerator"] == "cpu" for trainer in trainers) else torch.cuda.device_count()
    for trainer in trainers:
        require(
            isinstance(trainer["devices"], int) and trainer["devices"] > 0,
            "trainer.devices",
            trainer["devices"],
            "a count",
        )
    environments = slots(gpus, max(trainer["devices"] for trainer in trainers), plan.jobs)
    print(
        f"{counted(len(planned), 'run')}: {len(planned) - len(jobs)} finished already, {len(environments)} at a time."
    )
    for job, status in run_all(jobs, environments):
        if status:
            last_line = "".join(job.log.read_text(errors="replace").strip().splitlines()[-1:])
            failed.append(job)
            print(f"{job.name} failed with status {status}: {last_line}", flush=True)
        else:
            print(f"{job.name} {f'started; its output is in {job.log}' if status is None else 'ended'}", flush=True)

    if any(RunFolder(path.parent).finished for path in plan.run_dir.glob("*/seed*/summary.json")):
        report([plan.run_dir])
    if failed:
        raise InputError(
            f"{counted(len(failed), 'run')} failed; see {failed[0].log}. Mend the cause and run this again."
        )


def _checked(plan: ComparisonPlan, name: str) -> dict[str, Any]:
    try:
        experiment = Experiment("compare", [*plan.base, *plan.rows[name]])
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    for chosen in plan.classes:
        require(chosen in experiment.datamodule.classes, "A name in compare.classes", chosen, "a class of the data set")
    experiment.datamodule.prepare_data()  # once, and not by several runs at a time
    return experiment.resolved_config()


def _require_same_base(plan: ComparisonPlan, layout: Layout, configs: dict[str, dict[str, Any]]) -> None:
    """Every run in the folder must be what this command would make of its row, whichever seeds and rows it names."""
    strategies, configs = classes_for("query.strategy"), dict(configs)
    for path in sorted(plan.run_dir.glob("*/seed*/config.yaml")):
        name, folder = path.parents[1].name, RunFolder(path.parent)
        arguments = layout.arguments.get(name) or [f"--query.strategy={name}"] * (name in strategies)
        if name not in configs and arguments:
            with suppress(InputError):  # its overlay is gone
                configs[name] = Experiment("compare", [*plan.base, *arguments]).resolved_config()
        if name in configs:
            require_same_experiment(folder.configured(), configs[name], f"the run in {folder.path}")


def _job(plan: ComparisonPlan, name: str, seed: int, config: dict[str, Any]) -> Job | None:
    """None for a run that has finished."""
    folder = RunFolder(plan.run_dir / name / f"seed{seed}")
    if folder.used:
        folder.starting_point({**config, "seed_everything": seed}, "last")
    if folder.finished:
        return None
    labels = {
        "group": config["wandb"]["group"] or plan.run_dir.resolve().name,
        "job_type": name,
        "name": f"{name}-seed{seed}",
    }
    per_run = {
        "run_dir": str(folder.path),
        "seed_everything": seed,
        "wandb": labels,
        "ckpt_path": "last" if folder.used else None,
    }
    arguments = [*plan.base, *plan.rows[name], "--config", json.dumps(per_run, ensure_ascii=False)]
    return Job(f"{name}/seed{seed}", arguments, folder.path / "fit.log")
