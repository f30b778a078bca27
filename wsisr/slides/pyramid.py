"""The pyramid that wsisr makes of an image, the same in a file as on demand."""

import numpy as np

from wsisr.geometry import Size
from wsisr.records import Pixels

OUTPUT_CHUNK = 512
"""The side of the squares in which an output is stored."""

_BAND = 256
"""Rows halved at a time, which stay in the cache."""


def level_sizes(size: Size) -> list[Size]:
    """Each half the last, down to one output chunk."""
    sizes = [size]
    while max(sizes[-1]) > OUTPUT_CHUNK:
        sizes.append(sizes[-1].reduced(2))
    return sizes


def halved(pixels: Pixels) -> Pixels:
    """The mean of each 2×2. One axis rounds down and the other up, so colours do not drift."""
    height, width, _ = pixels.shape
    pixels = padded(pixels, Size(width + width % 2, height + height % 2))
    half = np.empty((len(pixels) // 2, pixels.shape[1] // 2, 3), np.uint8)
    for top in range(0, len(half), _BAND):
        upper, lower = (pixels[2 * top + odd : 2 * (top + _BAND) : 2] for odd in (0, 1))
        rows = (upper & lower) + (upper ^ lower) // 2
        left, right = rows[:, :-1], rows[:, 1:]
        means = (left | right) - (left ^ right) // 2
        for channel in range(3):  # numpy would copy whole pixels far more slowly.
            half[top : top + _BAND, :, channel] = means[:, ::2, channel]
    return half


def chunks_of(pixels: Pixels) -> Pixels:
    """Row × column of output chunks."""
    across, down = Size(*pixels.shape[1::-1]).reduced(OUTPUT_CHUNK)
    whole = padded(pixels, Size(across * OUTPUT_CHUNK, down * OUTPUT_CHUNK))
    return whole.reshape(down, OUTPUT_CHUNK, across, OUTPUT_CHUNK, 3).swapaxes(1, 2)


def padded(pixels: Pixels, size: Size) -> Pixels:
    """The edge is repeated, since any other filling would ring into the picture through JPEG."""
    height, width, _ = pixels.shape
    if (width, height) == size:
        return pixels
    whole = np.empty((size.height, size.width, 3), np.uint8)
    whole[:height, :width] = pixels
    whole[:height, width:] = pixels[:, -1:]
    whole[height:] = whole[height - 1]
    return whole
