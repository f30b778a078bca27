"""How soft a crop is, from how much of its contrast a further blur takes away."""

from __future__ import annotations

import math
from functools import cache

import numpy as np

from wsisr.measuring.planes import Floats

NARROW, WIDE = 0.9, 2.0
"""The σ of the two further blurs. The first takes away most of any noise."""
SOFTEST = 6.0
_REACH = 6


def softness_of(luma: Floats) -> float:
    """The σ of the Gaussian that would make the crispest tissue this soft. Each side is over 12 pixels.

    Crisp tissue has a power spectrum of about 1/f, so the energy of its slopes falls with the cube of σ.
    """
    centred = luma - luma.mean()
    narrow, wide = (_slope_energy(centred, sigma) for sigma in (NARROW, WIDE))
    ratio = ((narrow + 1e-6) / (wide + 1e-6)) ** (2 / 3)
    variance = (WIDE**2 - ratio * NARROW**2) / max(ratio - 1, 1e-3)
    return min(math.sqrt(max(variance, 0)), SOFTEST)


def _slope_energy(luma: Floats, sigma: float) -> float:
    down, across = (_bell_and_slope(length, sigma) for length in luma.shape)
    slopes = down @ luma @ across[::-1].swapaxes(1, 2)
    return float((slopes * slopes).mean())


@cache
def _bell_and_slope(length: int, sigma: float) -> Floats:
    """A Gaussian and its derivative, at every other position along an axis."""
    offsets = np.arange(length) - np.arange(_REACH, length - _REACH, 2)[:, None]
    bell = np.exp(-0.5 * (offsets / sigma) ** 2) * (np.abs(offsets) <= _REACH)
    bell /= bell.sum(1, keepdims=True)
    return np.stack([bell, bell * offsets / sigma**2]).astype(np.float32)
