"""The record of what is labelled, and the oracle that answers."""

from select_lightning.labels.oracle import GroundTruthOracle
from select_lightning.labels.table import LabelTable

__all__ = ["GroundTruthOracle", "LabelTable"]
