"""What can be said about a cloud without a model or a label: cells, units, clusters and tiles."""

from select_lightning.geometry.units import Point, Segment, Unit, Voxel

__all__ = ["Point", "Segment", "Unit", "Voxel"]
