"""Finds dead pixels, so that the linear filter does not sharpen them."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

GAP = 24
"""Grey levels by which a black or white pixel must stand out from all its neighbours."""
GREYER = 3
"""Further levels for each one that it is short of black or white."""


def spikes_of(crops: Tensor) -> Tensor | None:
    """How far the dead pixels of 8-bit crops stand out, as an image. None if the CPU finds none."""
    rows = crops.flatten(2)
    middle = rows[:, 1:-1, 3:-3]

    def of_neighbours(pick: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
        beside = pick(rows[..., :-6], rows[..., 6:])
        three = pick(beside, rows[..., 3:-3])
        return pick(pick(three[:, :-2], three[:, 2:]), beside[:, 1:-1])

    low, high = of_neighbours(torch.minimum), of_neighbours(torch.maximum)
    above, below = torch.maximum(middle, high).sub_(high), low - torch.minimum(middle, low)
    # Each is at most 255 levels, so the limit can saturate there and stay in 8 bits.
    most = (255 - GAP) // GREYER
    for excess, room in ((above, 255 - middle), (below, middle)):
        limit = room.clamp(max=most).mul_(GREYER).add_(GAP)
        torch.maximum(excess, limit, out=excess).sub_(limit)
    dead = above.bitwise_or_(below)
    if dead.is_cpu and not dead.amax():  # To ask a GPU would be to wait for it.
        return None
    spikes = (middle - (low.float() + high) / 2).round_() * (dead > 0)
    return F.pad(spikes.unflatten(2, (-1, 3)).permute(0, 3, 1, 2), [1] * 4)
