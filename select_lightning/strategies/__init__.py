"""Query strategies, one file per method."""

from select_lightning.strategies.badge import Badge
from select_lightning.strategies.basal import Basal
from select_lightning.strategies.bgadl import Bgadl
from select_lightning.strategies.core_set import CoreSet
from select_lightning.strategies.curious import Curious
from select_lightning.strategies.frugal import Frugal
from select_lightning.strategies.hpal import Hpal
from select_lightning.strategies.lidal import Lidal
from select_lightning.strategies.milan import Milan
from select_lightning.strategies.random import Random
from select_lightning.strategies.redal import Redal
from select_lightning.strategies.select import Select
from select_lightning.strategies.sources import Full, Replay
from select_lightning.strategies.sqn import Sqn
from select_lightning.strategies.ssdr import Ssdr
from select_lightning.strategies.strategy import Need, Pool, QueryStrategy, Scorer
from select_lightning.strategies.uncertainty import Annotator, Entropy, Margin
from select_lightning.strategies.view import View

__all__ = [
    "Annotator", "Badge", "Basal", "Bgadl", "CoreSet", "Curious", "Entropy", "Frugal", "Full", "Hpal", "Lidal",
    "Margin", "Milan", "Need", "Pool", "QueryStrategy", "Random", "Redal", "Replay", "Scorer", "Select", "Sqn",
    "Ssdr", "View",
]  # fmt: skip
