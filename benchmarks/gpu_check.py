"""Proves the triton engine on this machine's GPU, times it beside the installed peers, and writes a short report.

Without a GPU the CPU stands in, at small sizes: kernels run in Triton's interpreter, and graphs are recordings.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from measure import link_scans
from workload import Workload

from select_lightning.data.staging import sites_of, stage
from select_lightning.datasets.simulator import simulate
from select_lightning.io.reading import read_cloud
from select_lightning.models import SPVCNN
from select_lightning.sparse import create_engine, proof, resolve_engine

SECONDS = 460
ON_GPU = torch.cuda.is_available()
DEVICE = torch.device("cuda", 0) if ON_GPU else torch.device("cpu")
WIDTH, GRID = (1.0, 0.05) if ON_GPU else (0.125, 0.4)
SCANS = 8
HERE = Path(__file__).parent


def compare_engines(settings):
    """One engine and one network throughout, so the steps are a capture, a replay, a growth and a smaller replay."""
    if not ON_GPU:
        sys.path.append(str(HERE.parent / "tests"))
        import pytest
        import recorded_graphs

        recorded_graphs.install(pytest.MonkeyPatch())
    torch.manual_seed(0)
    engine, network = create_engine(resolve_engine("triton", DEVICE)), SPVCNN(WIDTH).to(DEVICE)
    twin, capacities = proof.without_dropout(network), []
    sizes = (
        [(1, 2 * GRID), (1, 2.5 * GRID), (2, GRID), (1, 3 * GRID)] if ON_GPU else [(1, 14), (1, 16), (2, 9), (1, 20)]
    )
    for number, (scans, grid) in enumerate([*sizes, sizes[0]]):
        training = number < len(sizes)
        batch = next(Workload(settings.root, settings.simulated, DEVICE, WIDTH, grid, scans).batches(1))
        twin.load_state_dict(network.train(training).state_dict())
        with torch.autocast(DEVICE.type, torch.bfloat16, enabled=ON_GPU), torch.set_grad_enabled(training):
            fault = proof.mismatch(engine, network, sites_of(stage(batch, DEVICE)), twin.train(training))
        if fault:
            raise SystemExit(f"In pass {number + 1}, {fault}.")
        capacities.append(engine.capacities[0])
    if not capacities[0] == capacities[1] < capacities[2] == capacities[3]:
        raise SystemExit(f"The graphs' capacities were {capacities}, and should have grown once.")
    print("Outputs, gradients and statistics match in four captured steps, and outputs in inference.")
    print(f"The graphs grew from {capacities[0]:,} to {capacities[2]:,} rows.")


def fit_resume_and_predict(settings):
    run, command = settings.root.with_name("run"), [sys.executable, "-u", "-m", "select_lightning"]
    fit = [
        *(*command, "fit", f"--config={'poss' if settings.simulated else 'kitti'}.yaml", f"--run_dir={run}"),
        *(f"--data.root={settings.root}", "--data.train_split=[0]", "--data.val_split=[]", f"--data.voxel_size={GRID}"),
        *(f"--model.backbone.width={WIDTH}", "--query.every_n_epochs=2", "--query.rounds=2", "--query.per_scan=20"),
        *("--trainer.max_epochs=12", "--wandb.mode=disabled"),
    ]
    with subprocess.Popen(fit, stdout=subprocess.DEVNULL) as first:
        while first.poll() is None and not (run / "checkpoints" / "last.ckpt").exists():
            time.sleep(0.01)
        first.terminate()
    if first.returncode != 128 + signal.SIGTERM:
        raise SystemExit(f"fit ended with status {first.returncode} before it could be stopped.")
    subprocess.run([*fit, "--ckpt_path=last"], stdout=subprocess.DEVNULL, check=True)
    summary, scan = json.loads((run / "summary.json").read_text()), settings.root / "00/velodyne/000000.bin"
    outcome = summary["status"], len(summary["timings"]["rounds"]), summary["engine"]
    if outcome != (expected := ("finished", 3, "triton" if ON_GPU else "numba")):
        raise SystemExit(f"The status, the rounds and the engine were {outcome}, and not {expected}.")
    predict = ["predict", f"--ckpt_path={run}/checkpoints/last.ckpt", f"--input={scan}", f"--output={run}/labelled"]
    subprocess.run([*command, *predict], stdout=subprocess.DEVNULL, check=True)
    labels = read_cloud(run / "labelled" / "000000.ply").numbers("label")
    if len(labels) != scan.stat().st_size // 16 or labels.min() < 0:
        raise SystemExit("predict did not label every point.")
    print(f"A fit on {summary['engine']} was stopped, resumed and finished with two queries.")
    print(f"predict labelled {len(labels):,} points.")


def time_beside_peers(settings):
    sizes = [f"--width={WIDTH}", f"--voxel_size={GRID}", "--batches=2", "--repeats=1", f"--loop_scans={SCANS}"]
    source = [] if settings.simulated else [f"--root={settings.root}"]
    parts = ["--backbones=MinkNet", "--parts", "training", "inference"]
    subprocess.run([sys.executable, "-u", HERE / "run.py", *sizes, *source, *parts], check=True)


STEPS = {
    "triton against torch": compare_engines,
    "fit, resume and predict": fit_resume_and_predict,
    "Speed": time_beside_peers,
}


def run_step(name, root, simulated, seconds):
    """In a process group of its own, since a faulty kernel spoils a process and a hung one has to be ended."""
    words = [sys.executable, "-u", __file__, f"--step={name}", f"--root={root}", *["--simulated"] * simulated]
    environment = os.environ | ({} if ON_GPU else {"TRITON_INTERPRET": "1"})
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(words, env=environment, start_new_session=True, **pipes) as process:
        try:
            process.communicate(timeout=max(seconds, 0))
            verdict = "FAILED" if process.returncode else "passed"
        except subprocess.TimeoutExpired:
            verdict = "OUT OF TIME. Run it again: compiled kernels are kept"
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        output, errors = process.communicate()
    complaints = errors.splitlines()[-12:] if verdict != "passed" else []
    return verdict, [*output.splitlines(), *complaints]


def main():
    started = time.monotonic()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", type=Path, help="a SemanticKITTI download; simulated scans without one")
    parser.add_argument("--report", type=Path, default=Path("runs", "gpu-check.txt"))
    parser.add_argument("--step", choices=STEPS, help=argparse.SUPPRESS)
    parser.add_argument("--simulated", action="store_true", help=argparse.SUPPRESS)
    settings = parser.parse_args()
    if settings.step:
        return STEPS[settings.step](settings)

    hardware = torch.cuda.get_device_name() if ON_GPU else "No GPU: the CPU stands in, which proves nothing about one"
    lines, verdicts = [f"{hardware}. torch {torch.__version__}, select-lightning {version('select-lightning')}"], []
    settings.report.parent.mkdir(parents=True, exist_ok=True)
    print(lines[0], flush=True)
    with TemporaryDirectory() as scratch:
        if settings.root is None:
            simulate(Path(scratch, "simulated"), frames=2, column_step=1 if ON_GPU else 8)
        root = link_scans(settings.root or Path(scratch, "simulated"), Path(scratch, "links"), SCANS)
        for name in STEPS:
            began = time.monotonic()
            verdict, details = run_step(name, root, settings.root is None, SECONDS - (began - started))
            section = ["", f"{name}: {verdict} ({time.monotonic() - began:.0f} s)", *(f"  {line}" for line in details)]
            print(*section, sep="\n", flush=True)
            lines, verdicts = lines + section, [*verdicts, verdict]
            settings.report.write_text("\n".join(lines) + "\n")
    print(f"\nThe report is in {settings.report}.")
    return int(set(verdicts) != {"passed"})


if __name__ == "__main__":
    sys.exit(main())
