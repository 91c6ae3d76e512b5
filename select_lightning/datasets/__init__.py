"""One reader per layout, and the simulator."""

from select_lightning.datasets.custom import Custom
from select_lightning.datasets.dataset import Dataset
from select_lightning.datasets.nuscenes import NuScenes
from select_lightning.datasets.s3dis import S3DIS
from select_lightning.datasets.scannet import ScanNet
from select_lightning.datasets.semantic_kitti import SemanticKITTI
from select_lightning.datasets.semantic_poss import SemanticPOSS

__all__ = ["S3DIS", "Custom", "Dataset", "NuScenes", "ScanNet", "SemanticKITTI", "SemanticPOSS"]
