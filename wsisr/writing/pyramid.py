"""Halves blocks into the levels of a pyramid and cuts them into tiles."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import torch
import torch.nn.functional as F

from wsisr.geometry import Region, Size
from wsisr.records import Pixels
from wsisr.writing.formats.base import TILE

_BAND = 32
"""Rows halved at a time, which stay in the cache."""


def halved(pixels: Pixels) -> Pixels:
    """The mean of each 2×2. One axis rounds down and the other up, so colours do not drift."""
    height, width, _ = pixels.shape
    pixels = _padded(pixels, Size(width + width % 2, height + height % 2))
    half = np.empty((len(pixels) // 2, pixels.shape[1] // 2, 3), np.uint8)
    for top in range(0, len(half), _BAND):
        upper, lower = (pixels[2 * top + odd : 2 * (top + _BAND) : 2] for odd in (0, 1))
        rows = upper ^ lower
        rows //= 2
        rows += upper & lower
        band = torch.from_numpy(rows)[None].permute(0, 3, 1, 2)
        band = F.interpolate(band, (len(rows), half.shape[1]), mode="bilinear")
        half[top : top + _BAND] = band[0].permute(1, 2, 0).numpy()
    return half


def tiles_of(pixels: Pixels, place: Region) -> Iterator[tuple[int, int, Pixels]]:
    """The column, row and pixels of each tile, padded to full size at the image's edge."""
    size = Size(TILE, TILE)
    for cell in place.cells(size):
        yield cell.x // TILE, cell.y // TILE, _padded(pixels[cell.within(place)], size)


def _padded(pixels: Pixels, size: Size) -> Pixels:
    """The edge is repeated, since any other filling would ring into the picture through JPEG."""
    height, width, _ = pixels.shape
    if (width, height) == size:
        return pixels
    padded = np.empty((size.height, size.width, 3), np.uint8)
    padded[:height, :width] = pixels
    padded[:height, width:] = pixels[:, -1:]
    padded[height:] = padded[height - 1]
    return padded
