"""The process that `label` starts beside its server: a fit that waits for people, and then the classified files."""

import sys
from pathlib import Path
from typing import Any

from select_lightning.cli import predict
from select_lightning.cli.experiment import Experiment
from select_lightning.cli.fit import train
from select_lightning.cli.main import status_of
from select_lightning.cli.options import parse_command
from select_lightning.datasets import Custom
from select_lightning.io import las
from select_lightning.io.live_files import Activity, LiveFiles
from select_lightning.runs.folder import RunFolder
from select_lightning.runs.live import Live, Reporter


def run(run_dir: Path, settings: list[str]) -> None:
    reporter = Reporter(files := LiveFiles(run_dir))
    reporter.tell("Reading the scans")
    experiment = Experiment("fit", [*settings, f"--run_dir={run_dir}", "--trainer.devices=1", "--ckpt_path=last"])
    query, data, folder = experiment.query, experiment.datamodule, RunFolder(run_dir)
    data.progress = query.progress = reporter.progress
    if not folder.config.exists():
        data.setup("fit")  # scans that cannot be found leave no run behind
        folder.write_config(experiment.resolved_config())

    def live(folder: RunFolder, config: dict[str, Any]) -> Live:
        return Live(query, folder, config, reporter)

    train(experiment, live)
    if files.wishes().finish and not query.waiting:
        words = _prediction_of(experiment, folder, files.output)
        predict.run(parse_command(words), reporter.progress)
        files.tell(Activity("Finished", output=str(files.output.absolute())))


def _prediction_of(experiment: Experiment, folder: RunFolder, output: Path) -> list[str]:
    data = experiment.datamodule
    is_las = any(data.reader.path(scan).suffix.lower() in las.SUFFIXES for scan in data.train_scans)
    words = ["predict", f"--ckpt_path={folder.checkpoint}", f"--input={data.root}", f"--output={output}"]
    words += [
        f"--format={'laz' if is_las else 'ply'}",
        f"--trainer.accelerator={experiment.config.trainer.accelerator}",
    ]
    return words if isinstance(data.dataset, Custom) else [*words, "--split", *data.train_split]


if __name__ == "__main__":
    sys.exit(status_of(lambda: run(Path(sys.argv[1]), sys.argv[2:])))
