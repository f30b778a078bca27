"""The patch worker's ten actions. Each adds a multiple of one of five responses, so none needs a network."""

import math
from functools import cache

import torch
from torch import Tensor

from wsisr.records import ACTIONS, STRENGTHS

REACH = 2
LIMITS = (0.2, 0.2, 0.2, 0.2, 0.2, 1.0)
"""The greatest value of each of `records.STRENGTHS`."""

_RESPONSE = (0, 0, 1, 1, 2, 3, 3, 4, 4, 4)
_BELL = [math.exp(-2 * distance**2) for distance in range(REACH + 1)]  # σ = 0.5
_NEAR, _FAR = _BELL[1:]
_NORM = (1 + 2 * _NEAR + 2 * _FAR) ** -2


def responses(image: Tensor) -> Tensor:
    """Sobel across and down, Laplace, image less Gaussian, and 1: batch × 5 × RGB, less `REACH` all round."""
    count, channels, height, width = image.shape
    height, width = height - 2 * REACH, width - 2 * REACH
    out = image.new_empty(count, 5, channels, height, width)

    def columns(shift: int) -> Tensor:
        return image.narrow(3, REACH + shift, width)

    def rows(plane: Tensor, shift: int = 0) -> Tensor:
        return plane.narrow(2, REACH + shift, height)

    middle, beside, across = columns(0), columns(-1) + columns(1), columns(-1) - columns(1)
    torch.add(rows(across, -1), rows(across, 1), out=out[:, 0]).add_(rows(across), alpha=2)
    smooth = torch.add(beside, middle, alpha=2, out=across)
    torch.sub(rows(smooth, -1), rows(smooth, 1), out=out[:, 1])
    laplace = torch.mul(rows(middle), 4, out=out[:, 2]).sub_(rows(beside))
    laplace.sub_(rows(middle, -1)).sub_(rows(middle, 1))
    bell = torch.add(middle, beside, alpha=_NEAR, out=across)
    bell.add_(columns(-2), alpha=_FAR).add_(columns(2), alpha=_FAR)
    unsharp = torch.sub(rows(middle), rows(bell), alpha=_NORM, out=out[:, 3])
    for shift in (-2, -1, 1, 2):
        unsharp.sub_(rows(bell, shift), alpha=_NORM * _BELL[abs(shift)])
    out[:, 4] = 1
    return out


def multiples(strengths: Tensor, nudge: float) -> Tensor:
    """Batch × 10: how much of its response each action adds."""
    signs, fixed = _multiples(nudge, strengths.device)
    return torch.addmm(fixed, strengths, signs)


def by_action(by_response: Tensor) -> Tensor:
    return by_response.index_select(1, _responses(by_response.device))


def cheapest(costs: Tensor) -> Tensor:
    """The action at each pixel whose cost is nearest to 0. Overwrites `costs`.

    Positive floats order as their bits do, so the action can ride in the lowest bits through `amin`,
    which on the CPU is many times faster than `argmin`.
    """
    index = torch.arange(len(ACTIONS), dtype=torch.int32, device=costs.device)[:, None, None]
    return (
        costs.view(torch.int32).bitwise_and_(0x7FFF_FFF0).bitwise_or_(index).amin(1).bitwise_and_(15).long()
    )


def changes(response: Tensor, multiple: Tensor, actions: Tensor) -> Tensor:
    """What `actions` (batch × height × width) add to each channel."""
    count, _, channels, height, width = response.shape
    flat, area = actions.view(count, -1), height * width
    # Torch gathers several times faster along the last dimension.
    places = (_responses(flat.device) * (channels * area)).expand(count, -1).gather(1, flat)
    places += torch.arange(area, device=flat.device)
    chosen, rows = response.new_empty(channels, count, area), response.view(count, -1)
    for channel in range(channels):
        torch.gather(rows[:, channel * area :], 1, places, out=chosen[channel])
    return chosen.mul_(multiple.gather(1, flat)).transpose(0, 1).unflatten(2, (height, width))


def apply(patches: Tensor, change: Tensor) -> None:
    """Changes patches in place, inside their context."""
    patches[..., REACH:-REACH, REACH:-REACH].add_(change).clamp_(0, 255)


@cache
@torch.inference_mode(False)  # Training uses what is cached too.
def _responses(device: torch.device) -> Tensor:
    return torch.tensor(_RESPONSE, device=device)


@cache
@torch.inference_mode(False)
def _multiples(nudge: float, device: torch.device) -> tuple[Tensor, Tensor]:
    """The sign with which each strength enters each action, and the actions that have no strength."""
    sign = {"sobel_right": -1.0, "sobel_down": -1.0}
    signs = [[sign.get(action, 1.0) * (action == name) for action in ACTIONS] for name in STRENGTHS]
    fixed = [{"gaussian": -1.0, "add": nudge, "subtract": -nudge}.get(action, 0.0) for action in ACTIONS]
    return torch.tensor(signs, device=device).float(), torch.tensor(fixed, device=device).float()
