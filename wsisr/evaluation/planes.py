"""What the metrics share: colour planes, block means and capped decibels."""

import math

import numpy as np
from numpy.typing import NDArray

from wsisr.records import Pixels

type Plane = NDArray[np.float32]
"""Grey levels from 0 to 255; the last two axes are height and width."""

MAX_DECIBELS = 100.0
"""Stands for infinity, which JSON cannot hold and a mean cannot absorb."""

_YIQ = np.array([[0.299, 0.587, 0.114], [0.5959, -0.2746, -0.3213], [0.2115, -0.5227, 0.3112]], np.float32)


def luma(image: Pixels) -> Plane:
    return image.astype(np.float32) @ _YIQ[0]


def yiq(image: Pixels) -> Plane:
    """Luma and the two NTSC chroma planes, 3 × height × width."""
    return np.tensordot(_YIQ, image.astype(np.float32), (1, 2))


def block_means(planes: Plane, side: int) -> Plane:
    """Shrunk by `side`. Rows and columns that fill no block are left out."""
    height, width = (length - length % side for length in planes.shape[-2:])
    phases = [planes[..., y:height:side, x:width:side] for y in range(side) for x in range(side)]
    return np.mean(phases, axis=0)


def power(values: NDArray[np.floating]) -> float:
    return float(np.mean(np.square(values), dtype=np.float64))


def decibels(signal_power: float, noise_power: float) -> float:
    if noise_power == 0:
        return MAX_DECIBELS
    if signal_power == 0:
        return -MAX_DECIBELS
    return max(-MAX_DECIBELS, min(MAX_DECIBELS, 10 * math.log10(signal_power / noise_power)))
