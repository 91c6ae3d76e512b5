"""Active learning for point-cloud semantic segmentation, on PyTorch Lightning."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from select_lightning.active import ActiveQueryCallback
    from select_lightning.data import ActiveDataModule
    from select_lightning.training import SegmentationModule

__all__ = ["ActiveDataModule", "ActiveQueryCallback", "SegmentationModule"]

_PACKAGE_OF = {"ActiveDataModule": "data", "ActiveQueryCallback": "active", "SegmentationModule": "training"}


def __getattr__(name: str) -> Any:
    # Lightning takes seconds to import, which commands such as --help should not pay.
    if name not in _PACKAGE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_PACKAGE_OF[name]}"), name)
