import json
import re
import shutil
import signal
import subprocess
import sys
import time

import pytest
from helpers import assert_same_run, error_of, fit, fit_arguments, rows, sequence, summary
from wandb_files import records_in, series

from select_lightning.cli.comparison_plan import ComparisonPlan
from select_lightning.cli.config_file import PRESETS
from select_lightning.cli.experiment import Experiment
from select_lightning.cli.jobs import slots
from select_lightning.cli.main import main
from select_lightning.cli.options import parse_command
from select_lightning.core.described import flattened
from select_lightning.runs.folder import RunFolder

SHORT = ("--trainer.max_epochs=4", "--query.every_n_epochs=1")


def arguments(root, folder, *extra):
    return fit_arguments(root, folder, *SHORT, *extra, command="compare")


def without_timings(folder):
    return re.sub(r'(?s)<section id="time">.*?</section>', "", (folder / "report.html").read_text())


def test_a_killed_comparison_goes_on_survives_a_failure_and_ends_as_unbroken_runs_do(own_root, tmp_path, capsys):
    (sequence(own_root, "04") / "poses.txt").unlink()
    folder, whole = tmp_path / "mine", tmp_path / "whole"
    words = arguments(
        own_root, folder, "--wandb.mode=offline", "--strategies", "select", "Lidal", "Sqn", "--seeds", "3"
    )
    first = RunFolder(folder / "Select" / "seed3")
    process = subprocess.Popen([sys.executable, "-m", "select_lightning", *words], stdout=subprocess.DEVNULL)
    while not first.checkpoint.exists():
        assert process.poll() is None
        time.sleep(0.01)
    process.send_signal(signal.SIGKILL)
    process.wait()

    assert "1 run failed" in error_of(main(words), capsys)
    assert "Resuming from" in (first.path / "fit.log").read_text()
    assert "needs poses" in (folder / "Lidal" / "seed3" / "fit.log").read_text()
    for name in ("Select", "Sqn"):
        assert fit(own_root, whole / name / "seed3", *SHORT, f"--query.strategy={name}", "--seed_everything=3") == 0
        assert_same_run(folder / name / "seed3", whole / name / "seed3")
    shutil.rmtree(folder / "Lidal")
    assert main(["report", str(whole)]) == main(["report", str(folder)]) == 0
    assert without_timings(folder) == without_timings(whole)
    round_0 = [[row for row in rows(path) if row["round"] == "0"] for path in folder.glob("*/*/picks.csv")]
    assert round_0[0] == round_0[1]

    records = records_in(first.path)
    starts = {(own.run.run_id, own.run.run_group, own.run.job_type) for own in records if own.HasField("run")}
    assert (
        starts == {(first.wandb_id.read_text(), "mine", "Select")}
        and len(list(first.path.glob("wandb/offline-*"))) == 2
    )
    assert series(records, "labelled_points", "by_points/miou")[-1] == (
        summary(first.path)["total_points"],
        summary(first.path)["miou"],
    )
    assert {own.run.run_group for own in records_in(folder / "Sqn" / "seed3") if own.HasField("run")} == {"mine"}

    capsys.readouterr()
    assert main([word for word in words if word != "Lidal"]) == 0 and "2 finished already" in capsys.readouterr().out
    assert "model.lr was 0.01" in error_of(main([*words, "--model.lr=0.5"]), capsys)


def test_two_jobs_group_their_runs_in_wandb_and_nothing_joins_them_with_other_settings(root, tmp_path, capsys):
    words = arguments(root, tmp_path / "pair", "--wandb.mode=offline", "--trainer.max_epochs=2", "--jobs=2")
    assert main([*words, "--strategies", "Random", "--seeds", "0", "1"]) == 0
    assert ["started" in line for line in capsys.readouterr().out.splitlines()[1:4]] == [True, True, False]
    for seed in (0, 1):
        runs = [
            record.run for record in records_in(tmp_path / "pair" / "Random" / f"seed{seed}") if record.HasField("run")
        ]
        assert {(run.run_group, run.job_type, run.display_name) for run in runs} == {
            ("pair", "Random", f"Random-seed{seed}")
        }
    for added in (["Random", "--seeds", "2"], ["Entropy", "--seeds", "0"]):
        for change, said in {"--model.lr=0.5": "model.lr was", "--data.train_split=[0,1]": "train_split was"}.items():
            assert said in error_of(main([*words, change, "--strategies", *added]), capsys)
    assert len(list(tmp_path.glob("pair/*/seed*"))) == 2


@pytest.mark.parametrize(
    ("extra", "said"),
    [
        ([], "nothing to compare"),
        (["--strategies", "Select", "Selekt"], "Selekt: query.strategy"),
        (["--strategies", "Hpal", "HPAL"], "used once"),
    ],
)
def test_a_slip_is_found_before_anything_runs(root, tmp_path, capsys, extra, said):
    assert said in error_of(main(arguments(root, tmp_path / "runs", *extra)), capsys)
    assert not (tmp_path / "runs").exists()


def test_runs_share_out_the_visible_gpus(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,3,5,6,7")

    def given(devices, jobs=None):
        return [own["CUDA_VISIBLE_DEVICES"] for own in slots(5, devices, jobs)]

    assert (given(1), given(2), given(2, jobs=3)) == (list("23567"), ["2,3", "5,6"], ["2,3", "5,6", "2,3"])


@pytest.mark.parametrize("table", sorted(path.name for path in (PRESETS / "tables").iterdir()))
def test_each_row_of_a_table_is_another_experiment_on_the_same_schedule(table, monkeypatch):
    monkeypatch.setattr("select_lightning.cli.auto._from_data", lambda data, on_gpu: {"data.shape_cell": 0.2})
    plan = ComparisonPlan.of(parse_command(["compare", "--config", f"tables/{table}", "--model.backbone.width=0.05"]))
    names = list(plan.rows)[-5:] if table in ("kitti.yaml", "nuscenes.yaml", "trial.yaml") else plan.rows
    configs = [Experiment("fit", [*plan.base, *plan.rows[name]]).resolved_config() for name in names]
    assert len({json.dumps(config) for config in configs}) == len(configs) > 1
    assert (
        len({(own["trainer.max_epochs"], own["query.every_n_epochs"]) for own in map(dict, map(flattened, configs))})
        == 1
    )
