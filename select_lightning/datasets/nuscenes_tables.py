"""The few columns that segmentation needs from nuScenes' gigabytes of JSON."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from select_lightning.core.errors import InputError
from select_lightning.datasets.dataset import size_of
from select_lightning.datasets.poses import from_quaternions
from select_lightning.io import cache

Row: TypeAlias = dict[str, Any]
_TABLES = ("scene", "sample", "sample_data", "ego_pose", "calibrated_sensor")


@dataclass(frozen=True)
class KeyFrame:
    scene: str
    token: str
    """Of its sample_data row."""
    filename: str
    pose: NDArray[np.float64]


def key_frames(tables: Path) -> list[KeyFrame]:
    """The labelled LiDAR sweeps, by scene and time."""
    files = [tables / f"{name}.json" for name in _TABLES]
    for path in files:
        size_of(path, "Unpack nuScenes' metadata archive again.")
    found = cache.remembered(cache.name_for(files, "nuscenes"), lambda: _join(tables))
    texts = (found[name].tolist() for name in ("scene", "token", "filename"))
    return [KeyFrame(*values) for values in zip(*texts, found["pose"], strict=True)]


def read_table(path: Path, keep: Callable[[Row], object] = bool) -> list[Row]:
    """Rows are dropped as they are parsed: all of sample_data would take several gigabytes."""
    try:
        rows = json.loads(path.read_text(encoding="utf-8"), object_hook=lambda row: row if keep(row) else None)
        return [row for row in rows if row]
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is damaged. Unpack nuScenes' metadata archive again.") from None


def _join(tables: Path) -> cache.Arrays:
    def by_token(name: str, keep: Callable[[Row], object] = bool) -> dict[str, Row]:
        return {row["token"]: row for row in read_table(tables / f"{name}.json", keep)}

    def poses(rows: list[Row]) -> NDArray[np.float64]:
        wxyz = np.array([row["rotation"] for row in rows])
        return from_quaternions([row["translation"] for row in rows], np.roll(wxyz, -1, axis=1))

    try:
        sweeps = list(
            by_token("sample_data", lambda row: row["is_key_frame"] and "LIDAR_TOP" in row["filename"]).values()
        )
        wanted = {row["ego_pose_token"] for row in sweeps}
        egos, sensors = by_token("ego_pose", lambda row: row["token"] in wanted), by_token("calibrated_sensor")
        samples, scenes = by_token("sample"), by_token("scene")
        for row in sweeps:
            row["scene"] = scenes[samples[row["sample_token"]]["scene_token"]]["name"]
        sweeps.sort(key=lambda row: (row["scene"], row["timestamp"]))
        ego = poses([egos[row["ego_pose_token"]] for row in sweeps])
        sensor = poses([sensors[row["calibrated_sensor_token"]] for row in sweeps])
    except InputError:
        raise
    except (KeyError, ValueError, TypeError) as error:
        raise InputError(f"The tables in {tables} do not fit together ({error}). Unpack them again.") from None
    texts = {name: np.array([row[name] for row in sweeps], str) for name in ("scene", "token", "filename")}
    return {**texts, "pose": ego @ sensor}
