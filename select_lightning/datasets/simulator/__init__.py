"""A seeded LiDAR simulator that writes street scenes in SemanticPOSS's layout."""

from select_lightning.datasets.simulator.writer import simulate

__all__ = ["simulate"]
