"""A prediction for each input file, written for a viewer or for a benchmark's server."""

import zipfile
from collections import Counter
from dataclasses import dataclass
from os.path import commonpath
from pathlib import Path, PurePosixPath
from typing import BinaryIO, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from select_lightning.core.errors import InputError
from select_lightning.core.files import replacing
from select_lightning.core.scan import IGNORE
from select_lightning.datasets import Dataset
from select_lightning.datasets.colours import byte_colours
from select_lightning.formats.cloud import RGB, XYZ, Cloud
from select_lightning.formats.las import as_las, write_las
from select_lightning.formats.ply import write_ply

Format: TypeAlias = Literal["ply", "las", "benchmark"]
SIGNATURE = "select-lightning prediction"
"""Stands in the header of what we write, which may be replaced. Other clouds may not."""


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
            if target.exists() and (target.resolve() in inputs or not self._is_ours(target)):
                raise InputError(
                    f"{target} would be replaced, and it is no earlier prediction. Choose another --output."
                )
        return targets

    def write(self, target: Path, cloud: Cloud, labels: NDArray[np.int64]) -> None:
        ids = np.array([*self.dataset.submitted_ids, IGNORE])[labels]
        with replacing(target) as stream:
            if self.format == "ply":
                self._write_ply(stream, cloud, labels)
            elif self.format == "las":
                self._write_las(stream, cloud, labels)
            else:
                stream.write(self.dataset.submission_bytes(ids))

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

    def _is_ours(self, target: Path) -> bool:
        with target.open("rb") as stream:
            head = stream.read(200)
        if self.format != "benchmark":
            return SIGNATURE.encode() in head
        # A benchmark's text has no header. Beside an archive it is ours, and elsewhere it may be someone's labels.
        return target.suffix != ".txt" or self._archive.exists()

    def _write_ply(self, stream: BinaryIO, cloud: Cloud, labels: NDArray[np.int64]) -> None:
        kept = [*XYZ, *(["intensity"] if "intensity" in cloud else [])]
        columns = {name: (own := cloud.numbers(name)).astype(np.result_type(own, np.float32)) for name in kept}
        colours = byte_colours(self.dataset)[labels]
        # CloudCompare loads a field by itself only if it has the prefix.
        label = {"label": labels.astype(np.int32), "scalar_label": labels.astype(np.float32)}
        label["scalar_predicted"] = label["scalar_label"]
        write_ply(stream, {**columns, **dict(zip(RGB, colours.T, strict=True)), **label}, [SIGNATURE, *self._names])

    def _write_las(self, stream: BinaryIO, cloud: Cloud, labels: NDArray[np.int64]) -> None:
        data, ids = as_las(cloud), np.array([*self.dataset.las_codes, 0])[labels]
        codes, indices = np.where(ids <= 255, ids, 0).astype(np.uint8), labels.astype(np.int16)
        data.header.generating_software = SIGNATURE
        write_las(stream, data, codes, {"label": indices, "predicted": indices, "predicted_code": codes}, self._names)

    @property
    def _names(self) -> list[str]:
        return [f"class {index} {name}" for index, name in enumerate(self.dataset.classes)]
