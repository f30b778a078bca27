"""Finds dead pixels, so that the linear filter does not sharpen them."""

from collections.abc import Callable, Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

GAP = 24
"""Grey levels by which a black or white pixel must stand out from all its neighbours."""
GREYER = 3
"""Further levels for each one that it is short of black or white."""


def spikes_in(crops: Tensor) -> Iterator[tuple[slice, Tensor]]:
    """Parts of a batch of 8-bit crops that have dead pixels, and how far those stand out, as an image."""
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
    if dead.is_cpu:
        parts = [
            slice(index, index + 1) for index, any_dead in enumerate(dead.amax((1, 2)).tolist()) if any_dead
        ]
    else:  # To ask a GPU would be to wait for it.
        parts = [slice(None)]
    for part in parts:
        spikes = (middle[part] - (low[part].float() + high[part]) / 2).round_() * dead[part].clamp(max=1)
        yield part, F.pad(spikes.unflatten(2, (-1, 3)), [0, 0, 1, 1, 1, 1]).permute(0, 3, 1, 2)
