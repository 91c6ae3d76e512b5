"""A file from `predict` that a person has corrected."""

import numpy as np
from scipy.spatial import KDTree

from select_lightning.core.errors import InputError
from select_lightning.io.cloud import Cloud
from select_lightning.labelling.codes import decoded, names_in
from select_lightning.labelling.delivery import Delivery, is_same_place
from select_lightning.labelling.scans import Shown
from select_lightning.labels.answers.database import NO_ANSWER, UNKNOWN_FILE, Ints
from select_lightning.labels.answers.merging import Labels


def read_corrections(cloud: Cloud, delivery: Delivery, everything: bool) -> None:
    """A guess that nobody has touched is no label, unless `everything` was reviewed."""
    path, store, dataset = cloud.path, delivery.scans.store, delivery.scans.dataset
    if "predicted" not in cloud and not everything:
        raise InputError(f"{path} does not show which of its labels were edited. Add --all to take every one.")
    names = names_in(cloud.comments, "class ")
    if not names:
        raise InputError(f"{path} has lost the header that names its classes. Save it with its comments or VLRs.")
    predicted = cloud.numbers("predicted" if "predicted" in cloud else "label")
    indices = predicted
    for name in ("label", "scalar_label"):
        values = cloud.columns.get(name, predicted)
        indices = np.where(values != predicted, values, indices)
    shifted = {index + 1: name for index, name in names.items()}  # as 0 is a class here
    labels, edited = decoded(indices + 1, UNKNOWN_FILE, shifted, store, path), indices != predicted
    if "predicted_code" in cloud and "classification" in cloud:
        recoded = np.flatnonzero((codes := cloud.numbers("classification")) != cloud.numbers("predicted_code"))
        meant = {code: name for name, ids in dataset.las_ids.items() for code in ids}
        labels[recoded], edited[recoded] = decoded(codes[recoded], UNKNOWN_FILE, meant, store, path), True
    rows = np.flatnonzero((edited | everything) & (labels != NO_ANSWER))
    if not len(rows):
        return
    if (scan := delivery.scan_of(path) or _scan_named_like(cloud, delivery)) is None:
        raise InputError(f"{path} is named after no training scan of this run. Give it its scan's name and folders.")
    found = Labels(scan, _points(cloud, rows, delivery.scans.read(scan)), labels[rows], UNKNOWN_FILE, str(path))
    delivery.add(found, None, None, lambda row: str(path))


def _scan_named_like(cloud: Cloud, delivery: Delivery) -> str | None:
    """`predict` keeps only the folders that tell its inputs apart, and some layouts have more than their ids do."""
    folders, reader = set(cloud.path.absolute().parent.parts), delivery.scans.reader
    named = [scan for scan in delivery.scans.checksums if reader.path(scan).stem == cloud.path.stem]
    named = [scan for scan in named if folders.issuperset(scan.split("/")[:-1])] or named
    return named[0] if len(named) == 1 else None


def _points(cloud: Cloud, rows: Ints, scan: Shown) -> Ints:
    """Editors may drop or reorder points, which are then found by their coordinates."""
    xyz = cloud.xyz(rows)
    if len(cloud) == len(scan.cloud) and np.allclose(xyz, scan.cloud.xyz(rows), rtol=0, atol=0.001):
        return rows
    places = scan.cloud.xyz(scan.rows)
    distances, nearest = KDTree(places).query(xyz, k=2)
    is_clear = (distances[:, 0] <= 0.001) | (distances[:, 0] < distances[:, 1] / 2)
    if not (is_same_place(xyz, places[nearest[:, 0]]) & is_clear).all():
        raise InputError(
            f"{cloud.path} has corrected points that are not those of scan {scan.name}. "
            "Save it with its own coordinates, in full precision."
        )
    return np.asarray(scan.rows[nearest[:, 0]])
