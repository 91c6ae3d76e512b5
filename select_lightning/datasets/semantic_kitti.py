from collections.abc import Mapping, Sequence

from select_lightning.datasets.kitti_layout import KittiLayout


class SemanticKITTI(KittiLayout):
    """SemanticKITTI (Behley et al., ICCV 2019), in its 19 single-scan classes."""

    train_split = ("00", "01", "02", "03", "04", "05", "06", "07", "09", "10")
    val_split = ("08",)
    test_sequences = tuple(map(str, range(11, 22)))
    sizes: Mapping[tuple[str, ...], int] = {train_split: 19_130, val_split: 4_071}
    colours = (
        "royalblue", "cyan", "navy", "purple", "lightskyblue", "red", "magenta", "darkred", "tan", "hotpink", "plum",
        "olive", "orange", "teal", "forestgreen", "saddlebrown", "lightgreen", "black", "yellow",
    )  # fmt: skip
    ignored_ids = (0, 1, 52, 99)
    raw_ids: Mapping[str, Sequence[int]] = {
        "car": (10, 252),
        "bicycle": (11,),
        "motorcycle": (15,),
        "truck": (18, 258),
        "other-vehicle": (20, 13, 16, 256, 257, 259),
        "person": (30, 254),
        "bicyclist": (31, 253),
        "motorcyclist": (32, 255),
        "road": (40, 60),
        "parking": (44,),
        "sidewalk": (48,),
        "other-ground": (49,),
        "building": (50,),
        "fence": (51,),
        "vegetation": (70,),
        "trunk": (71,),
        "terrain": (72,),
        "pole": (80,),
        "traffic-sign": (81,),
    }
