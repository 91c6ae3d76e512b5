import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Int
from torch import Tensor

from select_lightning.core.errors import InputError
from select_lightning.core.scan import Scan
from select_lightning.datasets.dataset import REST, Reader, missing_root
from select_lightning.datasets.rooms import Rooms
from select_lightning.io import cache
from select_lightning.io.cloud import RGB, XYZ, Cloud
from select_lightning.io.delimited import filled
from select_lightning.io.text import parse_text

_CLASSES = (
    "ceiling", "floor", "wall", "beam", "column", "window", "door", "table", "chair", "sofa", "bookcase", "board",
    "clutter",
)  # fmt: skip
_ROOMS = {"Area_1": 44, "Area_2": 40, "Area_3": 23, "Area_4": 49, "Area_5": 68, "Area_6": 48}
_FOLDERS = ("Stanford3dDataset_v1.2_Aligned_Version", "Stanford3dDataset_v1.2", ".")
_STRAY_BYTE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")


class S3DIS(Rooms):
    """S3DIS (Armeni et al., CVPR 2016). Area 5 validates; any other area in `val_split` gives that fold."""

    train_split, val_split = (REST,), ("Area_5",)
    raw_ids: Mapping[str, Sequence[int]] = {name: (index,) for index, name in enumerate(_CLASSES)}
    colours = (
        "lightgreen", "tan", "lightskyblue", "yellow", "magenta", "royalblue", "olive", "purple", "red", "hotpink",
        "teal", "orange", "dimgray",
    )  # fmt: skip

    def parts(self, split: Sequence[int | str]) -> list[str]:
        areas = [re.sub(r"(?i)^(area[ _-]?)?(\d)(?=/|$)", r"Area_\2", str(part).strip()) for part in split]
        return sorted({self.val_split[0] if area.lower() in ("val", "test") else area for area in areas})

    def open(self, root: Path) -> Reader:
        return S3DISReader(self, root)

    def read_cloud(self, path: Path) -> Cloud:
        return _read_text(path, self.columns) if path.suffix == ".txt" and path.is_file() else super().read_cloud(path)


class S3DISReader(Reader):
    """A labelled room is its object files end to end, in the order of their names."""

    def __init__(self, dataset: S3DIS, root: Path) -> None:
        self.dataset = dataset
        folder = next((root / name for name in _FOLDERS if any((root / name).glob("Area_*/*/Annotations"))), None)
        if folder is None:
            raise missing_root(root, "Area_N/ROOM/Annotations folder", "Stanford3dDataset_v1.2_Aligned_Version")
        self.folder = folder

    def index(self, parts: Sequence[str], key: str) -> list[str]:
        folders = [path for path in self.folder.glob("Area_*/*") if path.is_dir() and path.name[0] != "."]
        rooms = sorted(f"{path.parent.name}/{path.name}" for path in folders)
        for part in parts:
            if not any(_is_in(room, part) for room in rooms):
                areas = ", ".join(sorted({path.parent.name for path in folders}))
                raise InputError(f"{key} names {part}, which is not in {self.folder}. Use areas that are: {areas}.")
        return [room for room in rooms if any(_is_in(room, part) for part in parts)]

    def path(self, scan: str) -> Path:
        return self.folder / scan / f"{Path(scan).name}.txt"

    def scan(self, scan: str) -> Scan:
        return self.dataset.to_scan(scan, self.cloud(scan))

    def cloud(self, scan: str) -> Cloud:
        room = self._room(scan)
        return Cloud(self.folder / scan, {name: room[name] for name in XYZ + RGB})

    def truth(self, scan: str) -> Int[Tensor, " points"]:
        labels = torch.tensor([self._class_of(path) for path in self._objects(scan)])
        return labels.repeat_interleave(torch.from_numpy(self._room(scan)["sizes"]))

    def verify(self, scan: str) -> None:
        for path in self._objects(scan):
            self._class_of(path)

    def official_size(self, parts: Sequence[str], held_out: Sequence[str]) -> int | None:
        areas = set(_ROOMS) - set(held_out) if REST in parts else set(parts)
        return sum(_ROOMS[area] for area in areas) if {*parts, *held_out} <= {REST, *_ROOMS} else None

    def _objects(self, scan: str) -> list[Path]:
        folder = self.folder / scan / "Annotations"
        if not (files := sorted(path for path in folder.glob("*_*.txt") if path.name[0] != ".")):
            raise InputError(f"{folder} holds no object files such as wall_1.txt. Unpack the room again, or remove it.")
        return files

    def _class_of(self, path: Path) -> int:
        name = path.name.partition("_")[0].replace("stairs", "clutter")
        if name not in _CLASSES:
            raise InputError(f"{path} is named after none of S3DIS's classes. Rename it, or remove it.")
        return _CLASSES.index(name)

    def _room(self, scan: str) -> cache.Arrays:
        def parse() -> cache.Arrays:
            objects = [_read_text(path, XYZ + RGB) for path in files]
            room = {name: np.concatenate([cloud.numbers(name) for cloud in objects]) for name in XYZ + RGB}
            colours = {name: room[name].clip(0, 255).astype(np.uint8) for name in RGB}
            return room | colours | {"sizes": np.array([len(cloud) for cloud in objects])}

        files = self._objects(scan)
        return cache.remembered(cache.name_for(files, "s3dis"), parse)


def _is_in(room: str, part: str) -> bool:
    return part in (REST, room, room.partition("/")[0])


def _read_text(path: Path, columns: Sequence[str] | None) -> Cloud:
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    lines = text.split("\n")
    return parse_text(filled(map(_mended, lines) if _STRAY_BYTE.search(text) else lines), path, columns)


def _mended(line: str) -> str:
    """The downloads have a few control bytes: one where a space belongs, the others in place of a colour's digit."""
    spaced = _STRAY_BYTE.sub(" ", line)
    if spaced == line or len(spaced.split()) == len(XYZ + RGB):
        return spaced
    return _STRAY_BYTE.sub("0", line)
