import shutil

import numpy as np
import pytest
import torch
from helpers import error_of, fit, sequence

from select_lightning import ActiveDataModule
from select_lightning.cli.config_file import read_config
from select_lightning.cli.experiment import Experiment
from select_lightning.cli.main import main
from select_lightning.core.described import flattened
from select_lightning.core.errors import InputError


def shorten(path, by):
    path.write_bytes(path.read_bytes()[:-by])


def overwrite(path, value):
    values = np.fromfile(path, "<f4")
    values[21] = value
    values.tofile(path)


@pytest.mark.parametrize("name", ["01", "03"], ids=["training", "validation"])
@pytest.mark.parametrize(
    ("file", "damage", "cause"),
    [
        ("velodyne/000000.bin", lambda path: shorten(path, 5), "truncated"),
        ("velodyne/000000.bin", lambda path: shorten(path, 32), "truncated"),
        ("velodyne/000000.bin", lambda path: path.write_bytes(b""), "0 bytes"),
        ("velodyne/000000.bin", lambda path: overwrite(path, np.nan), "point 5 has a non-finite coordinate"),
        ("velodyne/000000.bin", lambda path: overwrite(path, -np.inf), "point 5 has a non-finite coordinate"),
        ("labels/000000.label", lambda path: shorten(path, 4), "labels, but"),
        ("labels/000000.label", lambda path: path.unlink(), "is missing"),
        ("labels/000000.label", lambda path: np.full(path.stat().st_size // 4, 40, "<u4").tofile(path), "data.dataset"),
    ],
)
def test_a_broken_file_is_named_before_anything_is_written(own_root, tmp_path, capsys, name, file, damage, cause):
    damage(path := sequence(own_root, name) / file)
    message = error_of(fit(own_root, tmp_path / "run", "--data.num_workers=2"), capsys)
    assert str(path) in message and cause in message
    assert not (tmp_path / "run").exists()


def test_a_stray_point_past_the_limit_is_refused(own_root, tmp_path, capsys):
    overwrite(sequence(own_root, "01") / "velodyne/000000.bin", 3e38)
    assert "Scan 01/000000" in error_of(fit(own_root, tmp_path / "run"), capsys)


def test_an_error_in_a_worker_stays_short(own_root):
    data = ActiveDataModule(own_root, num_workers=2)
    data.setup("fit")
    loader = data.val_dataloader()
    (path := sequence(own_root, "03") / "velodyne/000000.bin").unlink()
    with pytest.raises(InputError) as caught:
        list(loader)
    assert str(caught.value) == f"{path} is missing. Restore the scan."


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("--data.root=/no/such/place", "data.root '/no/such/place' does not exist"),
        ("--data.root=.", "holds no dataset/sequences"),
        ("--data.val_split=[8]", "names sequence 08"),
        ("--data.val_split=[1]", "01/000000 is in both"),
        ("--data.val_split=07,08", "it must be a list"),
        ("--data.voxel_sise=1", "data.voxel_sise is not a setting. Did you mean data.voxel_size?"),
        ("--model.backbone.widht=1", "Did you mean model.backbone.width?"),
        ("--model.backbone.width=0", "model.backbone.width is 0.0"),
        ("--model.backbone.in_channels=6", "model.backbone.in_channels is 6"),
        ("--data.batch_size=four", "data.batch_size is 'four'; it must be a whole number"),
        ("--query.strategy=Selekt", "Redal, Replay, Select"),
        ("--query.first_round=Select", "needs no model"),
        ("--query.voxel_size=0.00001", "raise query.voxel_size"),
        ("--query.strategy.dropout_in=backbone --model.backbone.dropout=0", "model.backbone.dropout is 0"),
        ("--trainer.precision=bf16-true", "trainer.precision"),
        ("--seed_everything=-1", "seed_everything is -1"),
        ("--trainer.devices=2 --trainer.strategy=ddp_spawn", "plain ddp"),
        ("--trainer.max_epochs=0", "trainer.max_epochs"),
        ("--trainer.accelerator=abacus", "abacus"),
        ("--config=pos.yaml", "neither a file nor a preset"),
        ("--ckpt_path=nowhere.ckpt", "nowhere.ckpt is not a file"),
    ],
)
def test_a_bad_setting_is_named(root, tmp_path, capsys, monkeypatch, arguments, said):
    monkeypatch.chdir(tmp_path)
    assert said in error_of(fit(root, tmp_path / "run", *arguments.split()), capsys)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("query:\n  per_scna: 2\n", "mine.yaml: query.per_scna is not a setting. Did you mean query.per_scan?"),
        ("qeury:\n  rounds: 2\n", "Did you mean query.rounds?"),
        ("query:\n  rounds: 2\nquery:\n  per_scan: 2\n", "line 3 is not valid YAML: 'query' is set twice"),
        ("query:\n\trounds: 2\n", "mine.yaml, line 2"),
        ("- rounds\n", "key: value"),
    ],
)
def test_a_bad_config_file_is_named(root, tmp_path, capsys, text, said):
    (tmp_path / "mine.yaml").write_text(text)
    assert said in error_of(fit(root, tmp_path / "run", "--config", tmp_path / "mine.yaml"), capsys)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_config_as_windows_saves_it(tmp_path, encoding):
    (tmp_path / "mine.yaml").write_bytes("\r\nrun_dir: läufe\r\nmodel:\r\n  # lr: 1\r\n".encode(encoding))
    assert read_config(str(tmp_path / "mine.yaml")) == {"run_dir": "läufe"}


def test_class_names_in_any_case_and_text_beyond_the_basic_plane(tmp_path):
    (path := tmp_path / "mine.yaml").write_bytes(
        "run_dir: \U0001f697\ndata: {dataset: semanticposs}\nmodel: {backbone: }".encode()
    )
    config = Experiment("fit", ["--config", str(path), "--query.strategy", "RANDOM"]).resolved_config()
    chosen = [dict(flattened(config))[key] for key in ("run_dir", "data.dataset", "model.backbone", "query.strategy")]
    assert chosen == ["\U0001f697", "SemanticPOSS", "SPVCNN", "Random"]


def flip_a_weight(path):
    content = bytearray(path.read_bytes())
    largest = max(torch.load(path)["state_dict"].values(), key=torch.numel)
    content[content.index(largest.numpy().tobytes()) + 40] ^= 1
    path.write_bytes(content)


def from_the_future(path):
    checkpoint = torch.load(path)
    checkpoint["select_lightning"]["format_version"] = 99
    torch.save(checkpoint, path)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: shorten(path, 1000), "damaged"),
        (lambda path: path.write_bytes(b""), "damaged"),
        (lambda path: path.write_text("<html>Not found</html>"), "damaged"),
        (flip_a_weight, "damaged"),
        (lambda path: torch.save({"state_dict": {}}, path), "not written by select-lightning"),
        (lambda path: torch.save({"hook": shutil.rmtree}, path), "damaged"),
        (from_the_future, "format 99"),
    ],
)
def test_a_bad_checkpoint_is_named_and_the_labels_stay(root, finished, tmp_path, capsys, damage, cause):
    run = shutil.copytree(finished, tmp_path / "run")
    damage(path := run / "checkpoints" / "last.ckpt")
    for command in (lambda: fit(root, run, "--ckpt_path=last"), lambda: main(["validate", f"--ckpt_path={path}"])):
        message = error_of(command(), capsys)
        assert str(path) in message and cause in message
    assert (run / "picks.csv").read_text() == (finished / "picks.csv").read_text()


def test_a_checkpoint_cannot_name_a_module_to_import(finished, tmp_path, capsys, monkeypatch):
    (tmp_path / "planted.py").write_text("raise SystemExit('imported')")
    monkeypatch.syspath_prepend(tmp_path)
    checkpoint = torch.load(finished / "checkpoints" / "last.ckpt")
    checkpoint["select_lightning"]["config"]["model"]["backbone"]["class_path"] = "planted.Net"
    torch.save(checkpoint, tmp_path / "foreign.ckpt")
    assert "planted.Net" in error_of(main(["validate", f"--ckpt_path={tmp_path / 'foreign.ckpt'}"]), capsys)


def test_divergence_stops_the_run_before_it_spoils_the_checkpoint(root, tmp_path, capsys):
    assert "lower model.lr" in error_of(fit(root, tmp_path, "--model.lr=1e30"), capsys)
    assert not (tmp_path / "checkpoints" / "last.ckpt").exists()
