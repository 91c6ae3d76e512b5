"""select-lightning predict"""

from argparse import Namespace
from collections import Counter
from dataclasses import replace
from pathlib import Path

from select_lightning.cli.trained import open_trained
from select_lightning.core.errors import InputError, require
from select_lightning.core.parallel import in_order
from select_lightning.core.scan import Scan
from select_lightning.core.tile import ORIGIN
from select_lightning.datasets import Custom, Dataset
from select_lightning.datasets.folder_reader import scans_among
from select_lightning.datasets.rooms import Rooms
from select_lightning.formats.cloud import Cloud
from select_lightning.formats.finding import Found, find_clouds
from select_lightning.formats.reading import SUFFIXES
from select_lightning.runs.known_labels import KnownLabels
from select_lightning.runs.predictions import Predictions
from select_lightning.training.inference import predicting

READ_AHEAD = 1


def run(options: Namespace) -> None:
    experiment, checkpoint = open_trained(options)
    model, data, terminal = experiment.model, experiment.datamodule, experiment.terminal
    dataset, output = data.dataset, Predictions(options.output, options.format, data.dataset)
    if options.metres_per_unit is not None:
        require(options.metres_per_unit > 0, "--metres_per_unit", options.metres_per_unit, "above 0")
        dataset.metres_per_unit = options.metres_per_unit
    dataset.columns = [name for word in options.columns for name in word.replace(",", " ").split()] or dataset.columns
    dataset.converts_scans = not (options.split or options.format == "benchmark")  # the download itself
    found = _files(options.input, options.split, dataset, output.folder)
    targets, known = output.targets(found.clouds), KnownLabels(checkpoint, options.ckpt_path)
    for note in found.notes:
        terminal.say(note)
    model.join(experiment.build_trainer([]))

    def read(path: Path) -> tuple[Cloud, Scan] | Exception:
        try:
            cloud = dataset.read_cloud(path)
            cloud = replace(cloud, units=None) if options.metres_per_unit else cloud
            return cloud, dataset.to_scan(str(path), cloud)
        except (InputError, OSError) as error:
            return error

    failures, written, points, kept, moved, lacking = [], [], 0, 0, 0, Counter[str]()
    with predicting(model) as predictor, terminal.progress("Predicting", len(targets)) as advance:
        for target, reading in zip(targets.values(), in_order(read, targets, READ_AHEAD), strict=True):
            try:
                if isinstance(reading, Exception):
                    raise reading
                cloud, scan = reading
                output.require_free(target, source := scan.place_checksum())
                labels, confidence = (values.numpy() for values in predictor.label(scan, data.tiler))
                rows, answers = known.of(scan)
                labels[rows], confidence[rows] = answers, 1
                output.write(target, source, cloud, labels, confidence)
            except (InputError, OSError) as error:  # one bad file does not cost the others their labels
                failures.append(str(error))
            else:
                written.append(target)
                points, kept, moved = points + len(labels), kept + len(rows), moved + (scan.origin != ORIGIN)
                lacking.update(name for name in dataset.attributes if cloud.is_blank(name))
            advance(1)

    if moved and not isinstance(dataset, Custom | Rooms):
        terminal.say(f"{moved:,} of the files were not in their sensor's frame, and were brought to it for the model.")
    if kept:
        terminal.say(f"{kept:,} points keep the labels that the run has for them.")
    for name, count in lacking.items():
        terminal.say(f"No {name} in {count:,} of the files. The model was trained with it, so expect worse labels.")
    if written:
        where = written[0] if len(written) == 1 else f"{len(written):,} files in {output.folder}"
        terminal.say(f"Wrote labels for {points:,} points: {where}")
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
