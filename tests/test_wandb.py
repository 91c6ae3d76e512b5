import json

import pytest
from helpers import error_of, fit, rows
from wandb.env import error_reporting_enabled
from wandb_files import records_in, series

from select_lightning.training import module


@pytest.fixture(scope="module")
def run(root, tmp_path_factory):
    """A run that failed in its fourth epoch and was resumed."""
    folder, calls, real_loss = tmp_path_factory.mktemp("mirrored"), iter(range(10)), module.segmentation_loss

    def failing_loss(*args):
        if next(calls, None) is None:
            raise OSError("interrupted")
        return real_loss(*args)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, "segmentation_loss", failing_loss)
        assert fit(root, folder, "--wandb.mode=offline") == 2
    assert fit(root, folder, "--wandb.mode=offline", "--ckpt_path=last") == 0
    return folder, records_in(folder)


def test_a_resume_continues_the_same_run_in_the_strategys_group(run):
    folder, records = run
    starts = [(record.run.run_id, record.run.run_group) for record in records if record.HasField("run")]
    assert starts == [((folder / "wandb_id.txt").read_text(), "Select")] * 2


def test_curves_mirror_the_run_folder_against_epochs_and_points(run):
    folder, records = run
    rounds = rows(folder / "rounds.csv")
    axes = {record.metric.glob_name: record.metric.step_metric for record in records if record.HasField("metric")}
    assert (axes["train/*"], axes["val/*"], axes["by_points/*"]) == ("epoch", "epoch", "labelled_points")
    for key in ("train/loss", "val/miou", "val/iou/ground"):
        assert [epoch for epoch, _ in series(records, "epoch", key)] == [1, 2, 3, 4, 5]
    for key, column in (("by_points/miou", "miou"), ("by_points/iou/ground", "ground")):
        curve = [(points, round(value, 4)) for points, value in series(records, "labelled_points", key)]
        assert curve == [(int(row["total_points"]), float(row[column])) for row in rounds]
    assert len(series(records, "labelled_points", "by_points/loss")) == 3


def test_each_round_logs_its_time_classes_and_a_3d_view(run):
    folder, records = run
    ground = sum(pick["label"] == "ground" for pick in rows(folder / "picks.csv"))
    assert [number for number, _ in series(records, "round", "query/seconds")] == [0, 1, 2]
    assert series(records, "round", "query/labelled/ground")[-1] == (2, ground)
    views = [json.loads(path.read_text()) for path in folder.glob("wandb/offline-*/files/media/object3D/*")]
    assert sorted(len(view["boxes"]) for view in views) == [6, 9, 9]  # after each query, and at the end
    assert all(len(view["points"][0]) == 6 for view in views)


def test_an_offline_run_switches_telemetry_off_before_wandb_starts(root, tmp_path, monkeypatch):
    def init(**settings):
        raise SystemExit(f"telemetry: {error_reporting_enabled()}")

    monkeypatch.setenv("WANDB_ERROR_REPORTING", "true")
    monkeypatch.setattr("wandb.init", init)
    with pytest.raises(SystemExit, match="telemetry: False"):
        fit(root, tmp_path, "--wandb.mode=offline")


def test_online_without_a_key_is_refused_before_training(root, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("wandb.login", lambda: False)
    assert "wandb login" in error_of(fit(root, tmp_path / "run", "--wandb.mode=online"), capsys)
    assert not (tmp_path / "run").exists()
