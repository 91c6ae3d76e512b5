"""Random streams named by their purpose, so that a resumed run draws what an unbroken one does."""

import hashlib
from typing import TypeVar

import torch

T = TypeVar("T")


def seed_for(seed: int, *purpose: int | str) -> int:
    digest = hashlib.blake2b(repr((seed, *purpose)).encode(), digest_size=7).digest()
    return int.from_bytes(digest)


def generator_for(seed: int, *purpose: int | str) -> torch.Generator:
    """A CPU generator, so that the draws do not depend on the device."""
    return torch.Generator().manual_seed(seed_for(seed, *purpose))


def shuffled(items: list[T], seed: int, *purpose: int | str) -> list[T]:
    order = torch.randperm(len(items), generator=generator_for(seed, *purpose))
    return [items[index] for index in order.tolist()]
