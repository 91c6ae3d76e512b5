import csv
import json
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Int
from numpy.typing import NDArray
from torch import Tensor

from select_lightning.core.errors import InputError
from select_lightning.core.scan import Scan
from select_lightning.datasets.dataset import Reader, missing_root, numbers_in, size_of
from select_lightning.datasets.rooms import Rooms
from select_lightning.io.cloud import Cloud
from select_lightning.io.reading import read_cloud

_NYU40 = {
    "wall": 1, "floor": 2, "cabinet": 3, "bed": 4, "chair": 5, "sofa": 6, "table": 7, "door": 8, "window": 9,
    "bookshelf": 10, "picture": 11, "counter": 12, "api": 14, "curtain": 16, "refrigerator": 24, "shower curtain": 28,
    "toilet": 33, "sink": 34, "bathtub": 36, "otherfurniture": 39,
}  # fmt: skip
# The official split keeps a place's rescans together. Of places 0 to 706, those that are not here train.
_VALIDATION = numbers_in(
    "11 15 19 25 30 46 50 63-64 77 81 84 86 88 95 100 131 139 144 146 149 153 164 169 187 193 196 203 207-208 217 "
    "221-222 231 246 249 251 256-257 277-278 300 304 307 314 316 328-329 334 338 342-343 351 353-357 377-378 382 389 "
    "406 412 414 423 426-427 430 432 435 441 458 461-462 474 488 490 494 496 500 518 527 535 549-550 552-553 558-559 "
    "565 568 574-575 578 580 583 591 593 595 598-599 606-609 616 618 621 629 633 643-645 647-648 651-653 655 658 660 "
    "663-665 670-671 678 684-686 689-690 693 695-697 699-702 704"
)
_FIRST_TEST_PLACE = 707
_MESH, _LABELS, _TABLE = "_vh_clean_2.ply", "_vh_clean_2.labels.ply", "scannetv2-labels.combined.tsv"


class ScanNet(Rooms):
    """ScanNet v2 (Dai et al., CVPR 2017), in the 20 classes of its benchmark."""

    train_split, val_split = ("train",), ("val",)
    raw_ids: Mapping[str, Sequence[int]] = {name: (nyu40,) for name, nyu40 in _NYU40.items()}
    ignored_ids = tuple(set(range(256)) - set(_NYU40.values()))
    colours = (
        "lightskyblue", "tan", "royalblue", "yellow", "red", "hotpink", "purple", "olive", "cyan", "teal", "magenta",
        "navy", "plum", "lightgreen", "orange", "forestgreen", "darkred", "black", "saddlebrown", "dimgray",
    )  # fmt: skip

    def open(self, root: Path) -> Reader:
        return ScanNetReader(self, root)

    def read_cloud(self, path: Path) -> Cloud:
        if path.name.endswith(_LABELS):
            raise InputError(
                f"{path} is coloured by its labels, which would give them away. Use the {_MESH} beside it."
            )
        return super().read_cloud(path)

    def submission_name(self, scan: Path, stem: str) -> str:
        return (
            f"{scan.name.removesuffix(_MESH)}.txt" if scan.name.endswith(_MESH) else super().submission_name(scan, stem)
        )


class ScanNetReader(Reader):
    def __init__(self, dataset: ScanNet, root: Path) -> None:
        self.dataset, self.root = dataset, root
        folders = [path for below in ("scans_test", "scans", ".") for path in (root / below).glob("scene*")]
        self._folders = {path.name: path for path in folders if re.fullmatch(r"scene\d{4}_\d\d", path.name)}
        if not self._folders:
            raise missing_root(root, "scans/sceneSSSS_RR folder", "the ScanNet download, or its scans/ folder")

    def index(self, parts: Sequence[str], key: str) -> list[str]:
        names = {scan: {scan, self.place(scan), _split(scan)} for scan in sorted(self._folders)}
        if absent := set(parts).difference(*names.values()):
            raise InputError(
                f"{key} names '{min(absent)}', of which {self.root} has no scans. "
                f"Use train, val, or places such as {self.place(min(names))}."
            )
        return [scan for scan, spellings in names.items() if spellings.intersection(parts)]

    def path(self, scan: str) -> Path:
        return self._file(scan, _MESH)

    def scan(self, scan: str) -> Scan:
        return self.dataset.to_scan(scan, read_cloud(self.path(scan)))

    def truth(self, scan: str) -> Int[Tensor, " points"]:
        path = self._file(scan, _LABELS)
        return self.dataset.class_map(
            read_cloud(path).column("label") if path.exists() else self._from_segments(scan), path
        )

    def verify(self, scan: str) -> None:
        size_of(self.path(scan), "Download it, or remove the scene's folder.")

    def place(self, scan: str) -> str:
        return scan.partition("_")[0]

    def official_size(self, parts: Sequence[str], held_out: Sequence[str]) -> int | None:
        return {"train": 1_201, "val": 312}.get(" ".join(parts))

    def _file(self, scan: str, ending: str) -> Path:
        return self._folders[scan] / f"{scan}{ending}"

    def _from_segments(self, scan: str) -> NDArray[Any]:
        """For a download without the label meshes."""
        files = [self._file(scan, ending) for ending in ("_vh_clean_2.0.010000.segs.json", ".aggregation.json")]
        if not all(path.exists() for path in files):
            raise InputError(f"{self._file(scan, _LABELS)} is missing. Download it, or the scene's two JSON files.")
        nyu40_of = self._nyu40_of_name
        try:
            segments, groups = (json.loads(path.read_bytes()) for path in files)
            # The table's two versions differ by a name, which is none of the 20 classes.
            of_segment = {
                segment: nyu40_of.get(group["label"], 0)
                for group in groups["segGroups"]
                for segment in group["segments"]
            }
            distinct, which = np.unique(segments["segIndices"], return_inverse=True)
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{files[0]} or {files[1].name} is damaged. Download both again.") from None
        return np.array([of_segment.get(segment, 0) for segment in distinct.tolist()])[which]

    @cached_property
    def _nyu40_of_name(self) -> dict[str, int]:
        places = (self.root, self.root / "tasks", self.root.absolute().parent)
        path = next((folder / _TABLE for folder in places if (folder / _TABLE).exists()), self.root / _TABLE)
        size_of(path, f"Download it, or the {_LABELS} files.")
        try:
            rows = csv.DictReader(path.read_text(encoding="utf-8-sig").splitlines(), delimiter="\t")
            return {row["raw_category"]: int(row["nyu40id"]) for row in rows}
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{path} has no tab-separated raw_category and nyu40id. Download it again.") from None


def _split(scan: str) -> str:
    place = int(scan[5:9])
    return "test" if place >= _FIRST_TEST_PLACE else "val" if place in _VALIDATION else "train"
