"""Carrying a checkpoint's weights over to a list of classes that has changed."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from select_lightning.core.classes import match_classes


def follow_classes(checkpoint: dict[str, Any], classes: Sequence[str], optimised: Sequence[str]) -> None:
    """A new class starts as the mean of the others, so it is not predicted before it has been learnt.

    `optimised` names the optimiser's parameters, in its order.
    """
    before = list(checkpoint["hyper_parameters"]["classes"])
    if before == list(classes):
        return
    earlier_row = {new: old for old, new in enumerate(match_classes(before, classes))}

    def moved(rows: Tensor) -> Tensor:
        return torch.cat([rows, rows.mean(dim=0, keepdim=True)])[
            [earlier_row.get(new, -1) for new in range(len(classes))]
        ]

    weights = checkpoint["state_dict"]
    for name, values in weights.items():
        if name.split(".")[-2:-1] == ["classifier"]:
            weights[name] = moved(values)
        elif name == "generator.generator.0.weight":  # its last inputs say which class to make
            weights[name] = torch.cat([values[:, : -len(before)], moved(values[:, -len(before) :].T).T], dim=1)
    for optimizer in checkpoint.get("optimizer_states", ()):
        for number in (place for place, name in enumerate(optimised) if name.startswith("classifier.")):
            state = optimizer["state"].get(number, {})
            state |= {name: moved(values) for name, values in state.items() if torch.is_tensor(values) and values.dim()}
    checkpoint["hyper_parameters"]["classes"] = list(classes)
