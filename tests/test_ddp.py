"""Two CPU processes, as Lightning, torchrun and SLURM launch them."""

import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import assert_same_run, error_of, fit, fit_arguments, rows, summary, weights
from lightning.pytorch import Callback, Trainer

from select_lightning.cli.experiment import Experiment
from select_lightning.cli.main import main
from select_lightning.data.ranks import Ranks
from select_lightning.runs.terminal import Narrator
from select_lightning.training.optimiser import lr_factor

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
STEP, LAST = "select_lightning.training.module.segmentation_loss", "--ckpt_path=last"


def words(root, run_dir, *extra, stop_at_step=0, signal="SIGTERM"):
    script = [Path(__file__).with_name("killed_fit.py"), STEP, str(stop_at_step), signal]
    return [*script, *fit_arguments(root, run_dir, "--trainer.devices=2", *extra)]


def launch(*arguments):
    return subprocess.run([sys.executable, *arguments], stdout=subprocess.PIPE, text=True, timeout=240)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


def assert_one_process_picks_the_same(root, run_dir, *extra):
    """The run was stopped in epoch 3, so its checkpoint holds the weights that made the first query."""

    class SetWeights(Callback):
        def on_train_epoch_end(self, trainer, module):
            module.load_state_dict(weights(run_dir))

    parts = Experiment(
        "fit", fit_arguments(root, "", *extra, "--query.every_n_epochs=1", "--query.round_budget=3000")[1:]
    )
    alone = Trainer(max_epochs=2, accelerator="cpu", callbacks=[SetWeights(), parts.query], barebones=True)
    alone.fit(parts.model, parts.datamodule)
    picked = [(int(row["round"]), row["scan"], int(row["point"])) for row in rows(run_dir / "picks.csv")]
    assert [row[:3] for row in parts.datamodule.labels.rows()] == picked and picked[-1][0] == 1
    return parts.datamodule


def test_shares():
    assert [Ranks(own, 3).share([1, 2, 3, 4]) for own in range(3)] == [[1, 4], [2], [3]]
    assert [Ranks(own, 3).equal_share([1, 2, 3, 4]) for own in range(3)] == [[1, 4], [2, 1], [3, 2]]
    assert [Ranks(own, 3).equal_share([1]) for own in range(3)] == [[1]] * 3


def test_two_processes_pick_and_score_as_one_does_and_resume_exactly(root, tmp_path, capsys):
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    unbroken = launch(*words(root, whole))
    assert unbroken.returncode == 0 and unbroken.stdout.count("Round 1 after") == 1

    assert launch(*words(root, broken, stop_at_step=5)).returncode != 0
    data = assert_one_process_picks_the_same(root, broken)
    assert launch(*words(root, broken, LAST)).returncode == 0
    assert_same_run(broken, whole)

    assert sum(summary(whole)["support"].values()) == (data.reader.truth("03/000000") >= 0).sum()
    assert main(["validate", f"--ckpt_path={whole / 'checkpoints' / 'last.ckpt'}", "--trainer.accelerator=cpu"]) == 0
    assert f"mIoU {summary(whole)['miou']:.1f} by" in capsys.readouterr().out


def test_a_pool_wide_run_is_killed_under_torchrun_and_resumes_on_two_nodes_or_one_device(root, tmp_path, monkeypatch):
    # With the teacher, scans without a label are trained on too, so some steps leave a rank with none.
    settings, run = ("--query.strategy=Badge", "--model.mean_teacher=true", "--query.max_scans=3"), tmp_path / "run"
    torchrun = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={free_port()}",
    ]
    assert launch(*torchrun, *words(root, run, *settings, stop_at_step=5, signal="SIGKILL")).returncode != 0
    assert_one_process_picks_the_same(root, run, *settings)
    alone, before = shutil.copytree(run, tmp_path / "alone"), rows(run / "picks.csv")

    job = {
        "SLURM_NTASKS": "2",
        "SLURM_NTASKS_PER_NODE": "1",
        "SLURM_NNODES": "2",
        "SLURM_LOCALID": "0",
        "SLURM_JOB_ID": "7",
    }
    job |= {"SLURM_JOB_NAME": "test", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}
    command = [sys.executable, *words(root, run, *settings, LAST, "--trainer.devices=1", "--trainer.num_nodes=2")]
    tasks = [
        subprocess.Popen(command, env=os.environ | job | {"SLURM_PROCID": own, "SLURM_NODEID": own}) for own in "01"
    ]
    assert [task.wait(240) for task in tasks] == [0, 0]
    assert (summary(run)["status"], summary(run)["devices"], summary(run)["steps"]) == ("finished", 2, 10)

    rates = []
    monkeypatch.setattr(
        Narrator,
        "on_train_batch_start",
        lambda _, trainer, *rest: rates.append(trainer.optimizers[0].param_groups[0]["lr"]),
    )
    assert fit(root, alone, *settings, LAST) == 0
    assert rates == pytest.approx([0.01 * lr_factor(step, 3, 15) for step in range(6, 15)])
    for folder in (run, alone):
        assert rows(folder / "picks.csv")[: len(before)] == before and len(rows(folder / "rounds.csv")) == 3


SLOW_FIRST_READ = """
import sys, time
from datetime import timedelta
from lightning.pytorch import Trainer
from lightning.pytorch.strategies import DDPStrategy
from select_lightning import ActiveQueryCallback
from select_lightning.cli.experiment import Experiment
from select_lightning.cli.main import main

start = ActiveQueryCallback._first_round
ActiveQueryCallback._first_round = lambda *parts: (time.sleep(12), start(*parts))
if sys.argv[1] == "command":
    sys.exit(main([*sys.argv[2:], "--trainer.strategy=DDPStrategy", "--trainer.strategy.timeout=0:00:08"]))
parts, strategy = Experiment("fit", sys.argv[3:]), DDPStrategy(timeout=timedelta(seconds=8))
trainer = Trainer(max_epochs=1, devices=2, strategy=strategy, callbacks=[parts.query], barebones=True)
trainer.fit(parts.model, parts.datamodule)
"""


@pytest.mark.parametrize("interface", ["command", "python"])
def test_the_other_processes_wait_for_round_0_past_their_timeout(root, tmp_path, interface):
    (script := tmp_path / "slow.py").write_text(SLOW_FIRST_READ)
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    arguments = fit_arguments(root, tmp_path / "run", "--trainer.devices=2", "--trainer.max_epochs=1")
    assert launch(*torchrun, f"--master-port={free_port()}", script, interface, *arguments).returncode == 0


def test_processes_that_the_settings_do_not_count_are_refused(root, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("WORLD_SIZE", "4")
    assert "it must be 4" in error_of(fit(root, tmp_path), capsys)
