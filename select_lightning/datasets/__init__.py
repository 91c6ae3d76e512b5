"""One reader per layout, and the simulator."""

from select_lightning.datasets.dataset import Dataset
from select_lightning.datasets.semantic_kitti import SemanticKITTI
from select_lightning.datasets.semantic_poss import SemanticPOSS

__all__ = ["Dataset", "SemanticKITTI", "SemanticPOSS"]
