import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from select_lightning.core import keys

NEAREST = 3


def distance_order(site_keys: Int[Tensor, " sites"], level: int) -> Int[Tensor, "sites 27"]:
    """Numbers that rise with the distance from a level-0 site to each of the 27 sites of `level` round it."""
    stride, steps = 1 << level, torch.arange(27, device=site_keys.device)
    # Doubled, the distance between two cells' centres is a whole number, so every engine breaks ties alike.
    along = (2 * (keys.unpack(site_keys) % stride)[:, :, None] + 1 - stride * (2 * steps[:3] - 1)) ** 2
    x, y, z = along.int().unbind(1)
    squares = (x[:, :, None, None] + y[:, None, :, None] + z[:, None, None, :]).flatten(1)
    return 27 * squares + steps.int()


def nearest_shares(
    site_keys: Int[Tensor, " sites"], present: Bool[Tensor, "sites 27"], level: int, like: Tensor
) -> tuple[Int[Tensor, "sites 3"], Float[Tensor, "sites 3"]]:
    """Which of the 27 sites of `level` round each level-0 site are the nearest, and their equal shares."""
    chosen = distance_order(site_keys, level).masked_fill_(~present, 1 << 30).topk(NEAREST, largest=False).indices
    shares = present.gather(1, chosen).to(torch.promote_types(like.dtype, torch.float32))
    return chosen, shares / shares.sum(dim=1, keepdim=True)
