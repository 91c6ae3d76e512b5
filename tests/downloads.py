"""Tiny made-up data sets in the official layouts, with the quirks that the real downloads have."""

import json
import zlib

import numpy as np
from plyfile import PlyData, PlyElement

TR = np.array([[0, -1, 0, 0.1], [0, 0, -1, -0.2], [1, 0, 0, -0.3], [0, 0, 0, 1]])
NUSCENES_CATEGORIES = [
    f"{group}{name}"
    for group, names in {
        "": "noise animal",
        "human.pedestrian.": "adult child construction_worker personal_mobility police_officer stroller wheelchair",
        "movable_object.": "barrier debris pushable_pullable trafficcone",
        "static_object.": "bicycle_rack",
        "vehicle.": "bicycle bus.bendy bus.rigid car construction emergency.ambulance emergency.police motorcycle "
        "trailer truck",
        "flat.": "driveable_surface other sidewalk terrain",
        "static.": "manmade other vegetation",
        "vehicle.ego": "",
    }.items()
    for name in names.split(" ")
]
MINI_SCENES = (61, 553, 655, 757, 796, 1077, 1094, 1100, 103, 916)


def cloud(name, points=320):
    """A floor, a wall and a box, and which of the three each point is on."""
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    part = np.sort(rng.integers(0, 3, points))
    low, high = np.array([[[0, 0, 0], [0, 6, 0], [2, 2, 0.5]], [[8, 6, 0.02], [8, 6.1, 3], [4, 3, 1.2]]])[:, part]
    return rng.uniform(low, high).round(3), part


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)


def pose(frame):
    cos, sin = np.cos(0.1 * frame), np.sin(0.1 * frame)
    return np.array([[cos, -sin, 0, frame], [sin, cos, 0, 2], [0, 0, 1, 0], [0, 0, 0, 1]])


def kitti(root, raw_ids=(40, 50, 252 | 9 << 16), labelled=11, unlabelled=1, frames=(4,), intensity=0.99):
    for number in range(labelled + unlabelled):
        folder = root / "dataset" / "sequences" / f"{number:02d}"
        for frame in frames:
            xyz, part = cloud(f"{number} {frame}")
            points = np.column_stack([xyz, intensity * (part + 1) / 3]).astype("<f4")
            write(folder / "velodyne" / f"{frame:06d}.bin", points.tobytes())
            write(folder / "voxels" / f"{frame:06d}.bin", b"\xff" * 64)
            if number < labelled:
                labels = np.array(raw_ids, "<u4")[part]
                labels[:5] = 0
                write(folder / "labels" / f"{frame:06d}.label", labels.tobytes())
        camera = [(TR @ pose(frame) @ np.linalg.inv(TR))[:3].ravel() for frame in range(6)]
        np.savetxt(folder / "poses.txt", camera)
        np.savetxt(folder / "times.txt", range(6))
        write(
            folder / "calib.txt", f"P0: {' 1' * 12}\n" + f"Tr: {' '.join(map(str, TR[:3].ravel()))}\n" * (number != 8)
        )
    return root


def poss(root):
    kitti(root, raw_ids=(22, 15, 7), labelled=6, unlabelled=0, frames=(1,), intensity=200)
    write(root / "dataset" / "sequences" / "00" / "tag" / "000001.tag", bytes(72_000))
    return root


def nuscenes(root, version="v1.0-mini", scenes=MINI_SCENES, frames=1):
    names = "category attribute visibility instance sensor calibrated_sensor ego_pose log scene sample sample_data"
    tables = {name: [] for name in f"{names} sample_annotation map lidarseg".split()}
    tables["category"] = [{"token": name, "name": name, "index": n} for n, name in enumerate(NUSCENES_CATEGORIES)]
    tables["log"], tables["map"] = [{"token": "log"}], [{"token": "m", "log_tokens": ["log"], "filename": "maps/m.png"}]
    write(root / "maps" / "m.png", b"")
    quarter_turn = [0.5**0.5, 0, 0, 0.5**0.5]
    for channel, kind in {"LIDAR_TOP": "lidar", "CAM_FRONT": "camera", "RADAR_FRONT": "radar"}.items():
        tables["sensor"].append({"token": channel, "channel": channel, "modality": kind})
        mount = {"translation": [1, 0, 2], "rotation": [0, 0, 0, 1]}
        tables["calibrated_sensor"].append({"token": channel, "sensor_token": channel, **mount})
    for scene in scenes:
        samples = [f"sample{scene}n{frame}" for frame in range(frames)]
        ends = {"first_sample_token": samples[0], "last_sample_token": samples[-1], "nbr_samples": frames}
        tables["scene"].append({"token": f"s{scene}", "name": f"scene-{scene:04d}", "log_token": "log", **ends})
        for frame, (sample, after) in reversed(list(enumerate(zip(samples, [*samples[1:], ""], strict=True)))):
            tables["sample"].append({"token": sample, "scene_token": f"s{scene}", "next": after})
            xyz, part = cloud(sample)
            points = np.column_stack([xyz - 0.5, 80 * part + 20, np.arange(len(xyz)) % 32]).astype("<f4")
            for folder, channel, suffix in (
                ("sweeps", "LIDAR_TOP", "pcd.bin"),
                ("samples", "CAM_FRONT", "jpg"),
                ("samples", "RADAR_FRONT", "pcd"),
                ("samples", "LIDAR_TOP", "pcd.bin"),
            ):
                name = f"{folder}/{channel}/n015-2018-07-24-11-22-45+0800__{channel}__{scene}{frame:03d}.{suffix}"
                token = f"{zlib.crc32(name.encode()):032x}"
                write(root / name, points.tobytes())
                tables["ego_pose"].append(
                    {"token": token, "translation": [600 + frame, 1600, 0], "rotation": quarter_turn}
                )
                links = {"sample_token": sample, "ego_pose_token": token, "calibrated_sensor_token": channel}
                facts = {"filename": name, "is_key_frame": folder == "samples", "timestamp": frame}
                tables["sample_data"].append({"token": token, **links, **facts})
            labels = np.array([24, 28, 17 if scene != 916 else 16], np.uint8)[part]
            labels[(abs(points[:, :2]) < 1).all(axis=1)] = 31
            if version != "v1.0-test":
                write(root / (name := f"lidarseg/{version}/{token}_lidarseg.bin"), labels.tobytes())
                tables["lidarseg"].append({"token": token, "sample_data_token": token, "filename": name})
    for name, rows in tables.items():
        if rows or name != "lidarseg":
            write(root / version / f"{name}.json", json.dumps(rows, indent=0))
    return root


def s3dis(root):
    folder = root / "Stanford3dDataset_v1.2_Aligned_Version"
    for area in range(1, 7):
        room = folder / f"Area_{area}" / "hallway_6"
        xyz, part = cloud(f"room {area}")
        colour = "{0} {0} 103" if area % 2 else "{0}.000000 {0}.000000 103.000000"
        lines = np.array(
            [
                f"{x - 20:.3f} {y + 11:.3f} {z:.3f} {colour.format(71 + 50 * own)}\n"
                for (x, y, z), own in zip(xyz, part, strict=True)
            ]
        )
        texts = {name: "".join(lines[part == own]) for own, name in enumerate(("floor_1", "wall_10", "stairs_1"))}
        if area == 5:
            texts["floor_1"] = texts["floor_1"].replace("71 71", "71\x0071", 1)
            texts["wall_10"] = texts["wall_10"].replace(" 103\n", " 1\x103\n", 1)
        for name, text in texts.items():
            write(room / "Annotations" / f"{name}.txt", text)
        write(room / "hallway_6.txt", "".join(texts.values()))
        write(room.parent / f"Area_{area}_alignmentAngle.txt", "## Global alignment angle\nhallway_6 90\n")
        for stray in (room.parent / ".DS_Store", room.parent / "Icon", room / "Annotations" / "._floor_1.txt"):
            write(stray, b"\x00\x05")
    return root


def scannet(root):
    table = {"wood floor": 2, "wall": 1, "shower curtain": 28, "lamp": 35}
    rows = "".join(f"{n}\t{name}\tother\t{nyu40}\n" for n, (name, nyu40) in enumerate(table.items()))
    write(root / "scannetv2-labels.combined.tsv", f"id\traw_category\tcategory\tnyu40id\n{rows}")
    for scan in ("scene0000_00", "scene0000_01", "scene0002_00", "scene0011_00", "scene0707_00"):
        folder = root / ("scans_test" if "707" in scan else "scans") / scan
        xyz, part = cloud(scan)
        segment = np.concatenate([[3] * 10, [4] * 10, part[20:]])
        write(folder / f"{scan}.txt", "axisAlignment = 1 0 0 0 0 1 0 0 0 0 1 0 0 0 0 1\n")
        _mesh(folder / f"{scan}_vh_clean_2.ply", xyz, 60 + 70 * part)
        if "707" not in scan:
            labels = np.array([*table.values(), 0])[segment]
            _mesh(folder / f"{scan}_vh_clean_2.labels.ply", xyz, 6 * labels, labels)
            write(folder / f"{scan}_vh_clean_2.0.010000.segs.json", json.dumps({"segIndices": (7 * segment).tolist()}))
            groups = [{"label": name, "segments": [7 * own]} for own, name in enumerate(table)]
            write(folder / f"{scan}.aggregation.json", json.dumps({"segGroups": groups}))
            write(folder / f"{scan}_vh_clean.aggregation.json", json.dumps({"segGroups": groups[:1]}))
    return root


def _mesh(path, xyz, shade, labels=None):
    fields = [(name, "<f4") for name in "xyz"] + [(name, "u1") for name in ("red", "green", "blue", "alpha")]
    columns = [*xyz.T, shade, shade, shade, np.full(len(xyz), 255)]
    if labels is not None:
        fields, columns = [*fields, ("label", "<u2")], [*columns, labels]
    faces = np.array([([0, 1, 2],), ([1, 2, 3],)], [("vertex_indices", "i4", (3,))])
    PlyData(
        [PlyElement.describe(np.rec.fromarrays(columns, fields), "vertex"), PlyElement.describe(faces, "face")]
    ).write(path)
