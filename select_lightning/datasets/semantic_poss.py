from collections.abc import Mapping, Sequence

from select_lightning.datasets.kitti_layout import KittiLayout


class SemanticPOSS(KittiLayout):
    """SemanticPOSS (Pan et al., IV 2020), with the class order and split that SELECT's paper uses."""

    train_split = ("00", "01", "02", "04", "05")
    val_split = ("03",)
    intensity_max = 255
    colours = (
        "royalblue", "cyan", "red", "magenta", "tan", "orange", "teal", "forestgreen", "saddlebrown", "black",
        "yellow", "purple", "hotpink",
    )  # fmt: skip
    ignored_ids = (0, 1, 2, 3, 18, 19, 20)
    raw_ids: Mapping[str, Sequence[int]] = {
        "car": (7,),
        "bike": (21,),
        "person": (4, 5),
        "rider": (6,),
        "ground": (22,),
        "building": (15,),
        "fence": (17,),
        "plants": (9,),
        "trunk": (8,),
        "pole": (13,),
        "traffic-sign": (10, 11, 12),
        "garbage-can": (14,),
        "cone-stone": (16,),
    }
