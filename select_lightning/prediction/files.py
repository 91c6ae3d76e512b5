"""A prediction for each input file, written for a viewer or for a benchmark's server."""

import zipfile
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from os.path import commonpath
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from select_lightning.core.errors import InputError, require
from select_lightning.core.scan import IGNORE
from select_lightning.datasets import Dataset
from select_lightning.datasets.colours import byte_colours
from select_lightning.io.asprs import NOISE
from select_lightning.io.cloud import RGB, XYZ, Cloud
from select_lightning.io.files import replacing
from select_lightning.io.finding import PREDICTION
from select_lightning.io.las_writing import as_las, write_las
from select_lightning.io.ply import write_ply
from select_lightning.io.reading import blaming
from select_lightning.prediction.seals import SealList, blank_seal, is_sealed, seal

Format: TypeAlias = Literal["ply", "las", "laz", "benchmark"]


@dataclass(frozen=True)
class Predictions:
    folder: Path
    format: Format
    dataset: Dataset

    def targets(self, files: list[Path]) -> dict[Path, Path]:
        """Where each file's prediction goes. Folders are kept as far as they tell the files apart."""
        shared = commonpath(path.absolute().parent for path in files)
        names = {path: path.absolute().relative_to(shared) for path in files}
        uses = Counter(name.with_suffix("") for name in names.values())
        targets = {}
        for path, name in names.items():
            stem = (name if uses[name.with_suffix("")] > 1 else name.with_suffix("")).as_posix()
            is_cloud = self.format != "benchmark"
            targets[path] = self.folder / (
                f"{stem}.{self.format}" if is_cloud else self.dataset.submission_name(path, stem)
            )
        inputs = {path.resolve() for path in files}
        for target, count in Counter(targets.values()).items():
            if count > 1:
                raise InputError(
                    f"{count} of the files would be written to {target}. Predict their folders one at a time."
                )
            if target.resolve() in inputs:
                raise InputError(f"{target} would be replaced, and it is an input. Choose another --output.")
        return targets

    def require_free(self, target: Path, source: int) -> None:
        """`source` is the input's `place_checksum`."""
        is_ours = self._seals.holds if self.format == "benchmark" else is_sealed
        if target.exists() and not is_ours(target, source):
            raise InputError(
                f"{target} would be replaced, and it is not an unedited prediction of the same scan. "
                "Choose another --output, or remove it."
            )

    def write(
        self, target: Path, source: int, cloud: Cloud, labels: NDArray[np.int64], confidence: NDArray[Any]
    ) -> None:
        comments = [
            PREDICTION,
            blank_seal(source),
            *(f"class {index} {name}" for index, name in enumerate(self.dataset.classes)),
        ]
        with replacing(target) as stream, blaming(f"{cloud.path} cannot be written as {self.format}"):
            if self.format == "benchmark":
                stream.write(self.dataset.submission_bytes(np.array([*self.dataset.submitted_ids, IGNORE])[labels]))
            else:
                (self._write_ply if self.format == "ply" else self._write_las)(
                    stream, cloud, labels, confidence, comments
                )
                seal(stream)
        if self.format == "benchmark":
            self._seals.add(target, source)

    def finish(self, written: list[Path]) -> Path | None:
        """Packs a submission."""
        if self.format != "benchmark":
            return None
        names = [path.relative_to(self.folder).as_posix() for path in written]
        for name, content in self.dataset.submission_notes(names).items():
            with replacing(self.folder / name) as stream:
                stream.write(content)
            names.append(name)
        # SemanticKITTI's validator wants the folders as entries too.
        folders = {str(parent) for name in names for parent in PurePosixPath(name).parents[:-1]}
        with replacing(self._archive) as stream, zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
            for name in sorted([*folders, *names]):
                archive.write(self.folder / name, name, compresslevel=1)
        return self._archive

    @property
    def _archive(self) -> Path:
        return self.folder / "submission.zip"

    @cached_property
    def _seals(self) -> SealList:
        return SealList(self.folder)

    def _write_ply(
        self, stream: BinaryIO, cloud: Cloud, labels: NDArray[Any], confidence: NDArray[Any], comments: list[str]
    ) -> None:
        kept = [*XYZ, *(["intensity"] if "intensity" in cloud else [])]
        columns = {name: (values := cloud.numbers(name)).astype(np.result_type(values, np.float32)) for name in kept}
        columns |= zip(RGB, byte_colours(self.dataset)[labels].T, strict=True)
        columns |= {"label": labels.astype(np.int32), "confidence": confidence}
        # CloudCompare loads a field by itself only if it has the prefix. `predicted` shows which labels were edited.
        shown = {"label": labels, "confidence": confidence, "predicted": labels}
        write_ply(
            stream, columns | {f"scalar_{name}": values.astype(np.float32) for name, values in shown.items()}, comments
        )

    def _write_las(
        self, stream: BinaryIO, cloud: Cloud, labels: NDArray[Any], confidence: NDArray[Any], comments: list[str]
    ) -> None:
        highest = max(self.dataset.las_codes)
        require(highest <= 255, "--format", self.format, "ply, since LAS has no codes for so many classes")
        data, label_of_code = as_las(cloud, highest), np.full(256, IGNORE)
        for label, ids in enumerate(self.dataset.las_ids.values()):
            label_of_code[[code for code in ids if code <= 255]] = label
        before = np.asarray(data.classification)
        stays = np.isin(before, NOISE) | (labels == IGNORE)
        labels = np.where(stays, np.where(labels == IGNORE, IGNORE, label_of_code[before]), labels).astype(np.int16)
        codes = np.where(
            stays | (label_of_code[before] == labels), before, np.array(self.dataset.las_codes)[labels]
        ).astype(np.uint8)
        data.header.generating_software = PREDICTION
        fields = {"classification": codes, "label": labels, "confidence": confidence * ~stays}
        write_las(
            stream, data, {**fields, "predicted": labels, "predicted_code": codes}, comments, self.format == "laz"
        )
