"""Luma and chroma, and the cosines that they are analysed with.

Products of matrices are kept small throughout this package. NumPy would give a large one to threads of its
own, which spin for longer than the work takes and hold up the model's.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from wsisr.records import Pixels

type Floats = NDArray[np.float32]

YCBCR = np.array([[0.299, 0.587, 0.114], [-0.1687, -0.3313, 0.5], [0.5, -0.4187, -0.0813]], np.float32)
"""JPEG's matrix."""


def planes_of(pixels: Pixels) -> Floats:
    """Y, Cb and Cr: 3 × height × width."""
    return (YCBCR @ pixels.reshape(-1, 3).astype(np.float32).T).reshape(3, *pixels.shape[:2])


def cosines(side: int) -> Floats:
    """The orthonormal DCT: frequency × position."""
    frequency, position = np.mgrid[:side, :side]
    basis = np.cos(np.pi * frequency * (position + 0.5) / side)
    return (basis / np.linalg.norm(basis, axis=1, keepdims=True)).astype(np.float32)


def squares(planes: Floats, side: int) -> Floats:
    """The whole squares of a grid from the top left corner: … × square × pixel."""
    *others, height, width = planes.shape
    down, across = height // side, width // side
    grid = planes[..., : down * side, : across * side].reshape(*others, down, side, across, side)
    return grid.swapaxes(-2, -3).reshape(*others, down * across, side * side)


def filtered(planes: Floats, taps: Floats, step: int = 1) -> Floats:
    """Down the columns of … × row × column, by each row of `taps`: … × position × filter × column."""
    return taps @ sliding_window_view(planes, taps.shape[-1], -2)[..., ::step, :, :].mT
