"""The round loop: when to query, the pass over the pool, and the budget."""

from select_lightning.active.callback import ActiveQueryCallback
from select_lightning.active.round import Round

__all__ = ["ActiveQueryCallback", "Round"]
