"""Reading shape features."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

HIDDEN, NOISE, PIECE = 128, 0.3, 1 << 18


class CellNet(nn.Module):
    """Each cell by itself. Its output stands beside the backbone's, which is on a coarser grid."""

    centre: Tensor
    spread: Tensor

    def __init__(self, features: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(features))
        self.register_buffer("spread", torch.ones(features))
        layers = ((nn.Linear(inputs, HIDDEN), nn.GELU(), nn.Dropout(0.2)) for inputs in (features, HIDDEN))
        self.layers = nn.Sequential(*(part for layer in layers for part in layer))

    def measure(self, features: Float[Tensor, "cells features"]) -> None:
        self.centre.copy_(features.float().mean(dim=0))
        self.spread.copy_(features.float().std(dim=0, correction=0) + 1e-3)

    def standard(self, features: Float[Tensor, "cells features"]) -> Float[Tensor, "cells features"]:
        return (features - self.centre) / self.spread

    def forward(self, features: Float[Tensor, "cells features"]) -> Float[Tensor, "cells hidden"]:
        """With few labels it would learn each by heart, were it not for the noise."""
        if len(features) > PIECE and not torch.is_grad_enabled():
            return torch.cat([self(piece) for piece in features.split(PIECE)])
        x = self.standard(features)
        hidden: Tensor = self.layers(x + NOISE * torch.randn_like(x) if self.training else x)
        return hidden
