"""Point-cloud files: finding them, reading them into named columns, and writing them with labels."""

from select_lightning.formats.cloud import Cloud
from select_lightning.formats.reading import read_cloud

__all__ = ["Cloud", "read_cloud"]
