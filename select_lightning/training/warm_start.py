"""Starting from another run's weights, whose classes and inputs may differ."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from torch import nn

from select_lightning.core.errors import InputError
from select_lightning.core.words import name_key
from select_lightning.training import checkpoints

_STEM = "backbone.stem.0.weight"
_COPIED = ("backbone.", "cell_net.")


def warm_start(module: nn.Module, path: Path, classes: Sequence[str], inputs: Mapping[str, float]) -> list[str]:
    """Copy the backbone, and the classifier's rows for classes of the same name, which are returned."""
    checkpoint = checkpoints.read(path)
    given, started = checkpoint["state_dict"], {name: value.clone() for name, value in module.state_dict().items()}
    reads_shape = "cell_net.centre" in started  # its inputs have no names to match, so they must be the same
    shapes = [
        {
            name: value.shape
            for name, value in weights.items()
            if name.startswith(_COPIED) and (reads_shape or name != _STEM)
        }
        for weights in (given, started)
    ]
    if shapes[0] != shapes[1]:
        raise InputError(
            f"model.weights_from names {path}, which holds a different network. "
            "Set model.backbone, its width, data.shape_cell and with that the attributes as they were there."
        )
    started |= {name: given[name] for name in shapes[0]}

    # An input that the other run lacked starts without effect, and one in other units is converted.
    before = checkpoint[checkpoints.SECTION]["inputs"]
    if _STEM in started and not reads_shape:
        started[_STEM] = torch.zeros_like(started[_STEM])
        for index, (name, scale) in enumerate(inputs.items()):
            if name in before:
                started[_STEM][:, index] = given[_STEM][:, list(before).index(name)] * (before[name] / scale)

    row_of = {name_key(name): row for row, name in enumerate(checkpoint["hyper_parameters"]["classes"])}
    shared = [name for name in classes if name_key(name) in row_of]
    for key in ("classifier.weight", "classifier.bias"):
        for name in shared:
            started[key][classes.index(name)] = given[key][row_of[name_key(name)]]
    module.load_state_dict(started)
    return shared
