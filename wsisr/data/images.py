"""Crops, turns and resizes images in memory."""

import numpy as np
from PIL import Image

from wsisr.geometry import Region
from wsisr.records import Pixels


def random_square(rng: np.random.Generator, image: Pixels, side: int) -> Region:
    """It reaches outside an image that is too small."""
    spare = (length - side for length in image.shape[:2])
    y, x = (int(rng.integers(room + 1)) if room >= 0 else room // 2 for room in spare)
    return Region(x, y, side, side)


def turned(pixels: Pixels, turn: int) -> Pixels:
    """One of the eight symmetries of a square. The first four only mirror it."""
    flipped = pixels[:: -1 if turn & 1 else 1, :: -1 if turn & 2 else 1]
    return flipped.swapaxes(0, 1) if turn & 4 else flipped


def resized(image: Pixels, factor: float, kernel: Image.Resampling = Image.Resampling.BICUBIC) -> Pixels:
    size = round(image.shape[1] * factor), round(image.shape[0] * factor)
    return np.asarray(Image.fromarray(image).resize(size, kernel))
