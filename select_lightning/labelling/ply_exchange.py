"""Requests as a PLY for each scan, with the fields that CloudCompare loads and saves."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from select_lightning.answers.store import Row
from select_lightning.core.errors import InputError
from select_lightning.core.files import replace_text, replacing
from select_lightning.formats.cloud import RGB, XYZ
from select_lightning.formats.ply import write_ply
from select_lightning.formats.reading import read_cloud
from select_lightning.labelling.delivery import Delivery, code_of, legend
from select_lightning.labelling.scans import AskedScans

WHOLE_UP_TO, PINK = 300_000, (255, 43, 214)
_BLOCK = 1 << 19
"""CloudCompare keeps fields as float32 and may write them with six digits, so an index is split in two."""


def write_plys(folder: Path, requests: Mapping[str, Sequence[Row]], scans: AskedScans) -> None:
    classes = scans.store.classes
    for name, rows in requests.items():
        scan = scans.read(name)
        places, kept = scan.places([row.point for row in rows]), np.arange(len(scan.rows))
        if len(kept) > WHOLE_UP_TO:
            firsts = np.unique([row.request for row in rows], return_index=True)[1]
            kept = np.unique(
                np.concatenate([places, *(scan.surroundings(places[[own]], scans.edge)[0] for own in firsts)])
            )
        at, shade = (
            np.searchsorted(kept, places),
            np.full(len(kept), 0.5) if scan.intensity is None else scan.intensity[kept],
        )
        colours = (
            255 * (np.tile(0.25 + 0.6 * shade[:, None], 3) if scan.colour is None else scan.colour[kept])
        ).astype(np.uint8)
        fields = {"round": np.full(len(kept), -1), "label": np.zeros(len(kept))}
        colours[at], fields["round"][at] = PINK, [row.round for row in rows]
        fields["label"][at] = [code_of(row.label, classes) for row in rows]
        fields |= dict(zip(("block", "point"), np.divmod(scan.rows[kept], _BLOCK), strict=True))
        columns = dict(zip(XYZ + RGB, [*(scan.xyz[kept] + scan.origin).T, *colours.T], strict=True))
        columns |= {
            f"scalar_{field}": values.astype(np.float32) for field, values in {**fields, "intensity": shade}.items()
        }
        with replacing(folder / f"{name}.ply") as stream:
            write_ply(stream, columns, [f"label {code} {text}" for code, text in legend(classes).items()])
    replace_text(folder / "classes.txt", "".join(f"{code} {text}\n" for code, text in legend(classes).items()))


def read_ply_answers(path: Path, delivery: Delivery) -> None:
    """The file's name, with as many of its folders as that takes, says which scan it is."""
    parts = path.absolute().with_suffix("").parts
    scan = next((name for start in range(1, len(parts)) if (name := "/".join(parts[start:])) in delivery.asked), None)
    if scan is None:
        raise InputError(
            f"{path} is named after no scan that this run asked about. Keep the exported names and folders."
        )
    cloud = read_cloud(path)
    points = cloud.numbers("block").astype(float) * _BLOCK + cloud.numbers("point")
    delivery.add_codes(path, scan, points, cloud.numbers("label"), cloud.numbers("round"))
