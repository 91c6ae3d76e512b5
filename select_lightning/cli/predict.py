"""select-lightning predict"""

from argparse import Namespace
from pathlib import Path

from select_lightning.cli.trained import open_trained
from select_lightning.core.errors import InputError, require
from select_lightning.core.progress import Progress
from select_lightning.datasets import Custom, Dataset
from select_lightning.datasets.folder_reader import scans_among
from select_lightning.datasets.rooms import Rooms
from select_lightning.io.finding import Found, find_clouds
from select_lightning.io.reading import SUFFIXES
from select_lightning.prediction.files import Predictions
from select_lightning.prediction.known_labels import KnownLabels
from select_lightning.prediction.writer import Outcome, PredictionWriter
from select_lightning.runs.terminal import Terminal


def run(options: Namespace, progress: Progress | None = None) -> None:
    experiment, checkpoint = open_trained(options)
    data, terminal = experiment.datamodule, experiment.terminal
    dataset, output = data.dataset, Predictions(options.output, options.format, data.dataset)
    if options.metres_per_unit is not None:
        require(options.metres_per_unit > 0, "--metres_per_unit", options.metres_per_unit, "above 0")
        dataset.metres_per_unit, dataset.trusts_declared_units = options.metres_per_unit, False
    dataset.columns = [name for word in options.columns for name in word.replace(",", " ").split()] or dataset.columns
    dataset.converts_scans = not (options.split or options.format == "benchmark")  # the download itself
    found = _files(options.input, options.split, dataset, output.folder)
    writer = PredictionWriter(output, output.targets(found.clouds), KnownLabels(checkpoint, options.ckpt_path))
    trainer, data.files_to_predict = experiment.build_trainer([writer]), found.clouds
    for note in found.notes:
        terminal.say(note)
    with (progress or terminal.progress)("Predicting", len(found.clouds)) as writer.advance:
        trainer.predict(experiment.model, datamodule=data, return_predictions=False)
    outcome = sum(data.ranks.gather(writer.outcome), Outcome())
    if trainer.is_global_zero:
        _conclude(outcome, output, terminal)


def _conclude(outcome: Outcome, output: Predictions, terminal: Terminal) -> None:
    written, failures, counts = outcome.written, outcome.failures, outcome.counts
    if counts["moved"] and not isinstance(output.dataset, Custom | Rooms):
        terminal.say(
            f"{counts['moved']:,} of the files were not in their sensor's frame, and were brought to it for the model."
        )
    if counts["known"]:
        terminal.say(f"{counts['known']:,} points keep the labels that the run has for them.")
    for name, count in outcome.lacking.items():
        terminal.say(f"No {name} in {count:,} of the files. The model was trained with it, so expect worse labels.")
    if written:
        where = written[0] if len(written) == 1 else f"{len(written):,} files in {output.folder}"
        terminal.say(f"Wrote labels for {counts['points']:,} points: {where}")
    if written and (archive := output.finish(written)):
        terminal.say(f"Submission: {archive}")
    for failure in failures[1:]:
        terminal.say(f"Not predicted: {failure}")
    if failures:
        raise InputError(failures[0] + (f" {len(failures) - 1:,} more failed; see above." if failures[1:] else ""))


def _files(source: Path, split: list[str] | None, dataset: Dataset, output: Path) -> Found:
    if not source.exists():
        raise InputError(f"--input {source} does not exist. Name a cloud or a folder of clouds.")
    if split:
        reader = dataset.open(source)
        return Found(source, [reader.path(scan) for scan in reader.index(dataset.parts(split), "--split")])
    if source.is_file():
        return Found(source.parent, [source])
    found = find_clouds(source)
    if isinstance(dataset, Custom):
        found = scans_among(found, None, dataset.label_file, dataset.poses)
    if source.resolve() in output.resolve().parents:  # earlier predictions are no input
        found.clouds = [path for path in found.clouds if not path.resolve().is_relative_to(output.resolve())]
    if not found.clouds:
        problem = f"--input {source} holds no {', '.join(SUFFIXES)} files. Name the folder of your scans."
        raise InputError(" ".join([problem, *found.notes[:2]]))
    return found
