"""Refusing, before any training, a strategy that lacks what it needs."""

from select_lightning.core.errors import InputError, require
from select_lightning.strategies import Milan, Need, QueryStrategy
from select_lightning.training import ActiveDataModule, SegmentationModule


def require_met(strategy: QueryStrategy, key: str, module: SegmentationModule, data: ActiveDataModule) -> None:
    name = type(strategy).__name__
    if key == "query.first_round" and Need.MODEL in strategy.needs:
        expected = "a strategy that needs no model, such as Random, unless model.weights_from is set"
        require(bool(module.hparams["weights_from"]), key, name, expected)
    if Need.BACKBONE_DROPOUT in strategy.needs and module.backbone.dropout.p == 0:
        raise InputError(
            f"{key} asks for dropout in the backbone, but model.backbone.dropout is 0, so every pass "
            "would be the same. Raise it, to 0.3 for example."
        )
    if Need.POSES in strategy.needs:
        try:
            data.reader.poses(data.train_scans)
        except InputError as error:
            raise InputError(f"{key} is {name}, which needs poses. {error}") from None
    if isinstance(strategy, Milan):
        same = data.propagate_over in (None, strategy.clusters)
        require(same, "data.propagate_over", data.propagate_over, f"{strategy.clusters}, as {key}.clusters is, or null")
