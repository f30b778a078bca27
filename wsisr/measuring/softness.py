"""How soft a crop is, from how much of its contrast a further blur takes away."""

import math

import numpy as np

from wsisr.measuring.planes import Floats, filtered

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
    offsets = np.arange(-_REACH, _REACH + 1, dtype=np.float32)
    bell = np.exp(-0.5 * (offsets / sigma) ** 2)
    taps = np.stack([bell, bell * offsets / sigma**2]) / bell.sum()
    # At every other pixel: the Gaussian along one axis, and its derivative along the other.
    down = filtered(luma, taps, 2).transpose(1, 2, 0).copy()
    slopes = filtered(down, taps[::-1, None, None].copy(), 2)
    return float((slopes * slopes).mean())
