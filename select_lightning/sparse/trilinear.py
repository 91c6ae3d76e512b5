import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from select_lightning.core import keys


def trilinear_shares(
    site_keys: Int[Tensor, " sites"], present: Bool[Tensor, "sites 8"], level: int, like: Tensor
) -> Float[Tensor, "sites 8"]:
    """How much each level-0 site takes from its enclosing site of `level` and from the seven beyond it."""
    stride = 1 << level
    past = (keys.unpack(site_keys) % stride).to(torch.promote_types(like.dtype, torch.float32)) / stride
    x, y, z = torch.stack([1 - past, past], dim=2).unbind(1)
    shares = (x[:, :, None, None] * y[:, None, :, None] * z[:, None, None, :]).flatten(1) * present
    # The enclosing site always exists and has a positive share, so the sum is never 0.
    return shares / shares.sum(dim=1, keepdim=True)
