"""What methods add to training, each behind the one interface of `Extra`."""

from collections.abc import Mapping
from typing import Any

from select_lightning.extras.extra import Extra, Student
from select_lightning.extras.generator import FeatureGenerator
from select_lightning.extras.propagation import Propagation
from select_lightning.extras.quick import QuickModel
from select_lightning.extras.teacher import MeanTeacher

__all__ = ["Extra", "FeatureGenerator", "MeanTeacher", "Propagation", "QuickModel", "Student", "switched_on"]


def switched_on(settings: Mapping[str, Any]) -> list[Extra]:
    """Those that have a setting of their own."""
    return [
        *([QuickModel()] if settings.get("quick_model") else []),
        *([FeatureGenerator()] if settings["generator"] else []),
        *([MeanTeacher(settings["teacher_decay"], settings["teacher_threshold"])] if settings["mean_teacher"] else []),
        *([Propagation(settings["propagate_over"])] if settings.get("propagate_over") else []),
    ]
