"""Query strategies, one file per method."""

from select_lightning.strategies.random import Random
from select_lightning.strategies.select import Select
from select_lightning.strategies.strategy import Need, Pool, QueryStrategy, Scorer
from select_lightning.strategies.view import View

__all__ = ["Need", "Pool", "QueryStrategy", "Random", "Scorer", "Select", "View"]
