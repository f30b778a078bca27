"""Finds tiles with nothing on them: bare glass, black background, unscanned areas."""

from __future__ import annotations

import torch
from torch import Tensor

from wsisr.upscalers.tensors import resize

SMOOTHED_RANGE = 6
"""Grey levels, after averaging away the sensor's noise. Faint tissue and the walls of fat cells exceed it."""
RAW_RANGE = 32
"""Grey levels. A speck of a pixel or two exceeds it."""
SMOOTHING = 4


def is_glass(crops: Tensor) -> Tensor:
    """For 8-bit tiles with their context, so that a cell just outside a tile counts too."""
    side = crops.shape[1] // SMOOTHING
    smoothed = resize(crops, side, side, "bilinear")
    return (_range(smoothed) <= SMOOTHED_RANGE) & (_range(crops) <= RAW_RANGE)


def _range(crops: Tensor) -> Tensor:
    # Down the rows first, where the reduction is vectorised.
    rows = crops.flatten(2)
    highest, lowest = (extreme.unflatten(1, (-1, 3)) for extreme in (rows.amax(1), rows.amin(1)))
    return torch.amax(highest.amax(1) - lowest.amin(1), 1)
