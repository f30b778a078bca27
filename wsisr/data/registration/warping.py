"""Affine resampling that keeps an image as sharp as the new grid can hold, without aliasing.

Pixel i covers [i, i + 1), as in Pillow's resize. A transform takes a point (x, y, 1) of the result to the
point of the source that it shows.
"""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import sparse

from wsisr.geometry import Region, Size

type Transform = NDArray[np.floating]
type Floats = NDArray[np.float32]
"""Height × width, with or without channels after them."""

LOBES = 4
"""The Lanczos kernel's reach, in pixels of the coarser of the two grids."""


def shift(x: float, y: float) -> Transform:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], np.float64)


def zoom(x: float, y: float | None = None) -> Transform:
    return np.diag([x, y or x, 1.0])


def magnification(transform: Transform) -> float:
    return math.sqrt(abs(np.linalg.det(transform)))


def size_of(image: NDArray[np.generic]) -> Size:
    return Size(image.shape[1], image.shape[0])


def corners(transform: Transform, region: Region) -> NDArray[np.float64]:
    """Where the region's corners land: a row of x and a row of y."""
    xs, ys = [region.x, region.right] * 2, [region.y] * 2 + [region.bottom] * 2
    return (transform @ np.array([xs, ys, [1] * 4]))[:2]


def footprint(transform: Transform, region: Region) -> Region:
    """The smallest region that holds the transformed one."""
    xs, ys = corners(transform, region)
    x, y = math.floor(xs.min()), math.floor(ys.min())
    return Region(x, y, math.ceil(xs.max()) - x, math.ceil(ys.max()) - y)


def interior(transform: Transform, region: Region) -> Region:
    """An upright region inside the transformed one. It shrinks to nothing as that turns to 45°."""
    xs, ys = np.sort(corners(transform, region))
    x, y = math.ceil(xs[1]), math.ceil(ys[1])
    return Region(x, y, max(0, math.floor(xs[2]) - x), max(0, math.floor(ys[2]) - y))


def warp(image: Floats, transform: Transform, size: Size) -> Floats:
    """Beyond its edge the source repeats its last pixel.

    Once its quarter turns are undone, a transform is a scaling and two shears. Each of those is
    one-dimensional, so a long kernel costs little.
    """
    image, transform = _upright(image, transform)
    (a, b, x), (c, d, y) = transform[:2]
    scale_x, slope_x = a, b / a
    scale_y = d - c * slope_x
    slope_y = c / scale_y
    across = slope_x * (np.arange(size.height) + 0.5)
    left, width = _span(across, size.width)
    down = slope_y * (np.arange(width) + left + 0.5)
    top, height = _span(down, size.height)

    image = _scale_rows(image, y + top * scale_y, scale_y, height).swapaxes(0, 1)
    image = _scale_rows(image, x + left * scale_x, scale_x, width)
    image = _slide_rows(image, down - top, size.height).swapaxes(0, 1)
    return _slide_rows(image, across - left, size.width)


def resampled(image: Floats, scaling: Transform) -> Floats:
    """The whole image, under a transform that only scales."""
    width, height = np.array(size_of(image)) / scaling.diagonal()[:2]
    return warp(image, scaling, Size(max(1, int(width)), max(1, int(height))))


def _upright(image: Floats, transform: Transform) -> tuple[Floats, Transform]:
    """Turns the image by quarters, which loses nothing, so that the transform turns by 45° at most."""
    if abs(transform[0, 1]) > abs(transform[0, 0]):
        image, transform = image.swapaxes(0, 1), transform[[1, 0, 2]]
    if transform[0, 0] < 0:
        image, transform = image[:, ::-1], shift(image.shape[1], 0) @ zoom(-1, 1) @ transform
    if transform[1, 1] < 0:
        image, transform = image[::-1], shift(0, image.shape[0]) @ zoom(1, -1) @ transform
    return image, transform


def _span(offsets: NDArray[np.float64], length: int) -> tuple[int, int]:
    """The first index, and how many, that rows of `length` read when slid by `offsets`."""
    first = math.floor(offsets.min()) - LOBES
    return first, math.ceil(offsets.max()) + length + LOBES + 1 - first


def _taps(positions: NDArray[np.float64], stretch: float) -> tuple[NDArray[np.intp], Floats]:
    """For each fractional index, the whole indices around it and their weights."""
    reach = math.ceil(LOBES * stretch)
    indices = np.floor(positions).astype(np.intp)[:, None] + np.arange(1 - reach, reach + 1)
    distances = np.clip((indices - positions[:, None]) / stretch, -LOBES, LOBES).astype(np.float32)
    weights = np.sinc(distances) * np.sinc(distances / LOBES)
    return indices, weights / weights.sum(axis=1, keepdims=True)


def _scale_rows(image: Floats, start: float, step: float, count: int) -> Floats:
    indices, weights = _taps(start + step * (np.arange(count) + 0.5) - 0.5, max(1.0, step))
    rows = np.arange(count + 1) * indices.shape[1]
    columns = indices.clip(0, len(image) - 1).ravel()
    matrix = sparse.csr_array((weights.ravel(), columns, rows), shape=(count, len(image)))
    return (matrix @ image.reshape(len(image), -1)).reshape(count, *image.shape[1:])


def _slide_rows(image: Floats, offsets: NDArray[np.float64], length: int) -> Floats:
    indices, weights = _taps(offsets, 1.0)
    channels = image[0, 0].size
    windows = sliding_window_view(image.reshape(len(image), -1), (length + 2 * LOBES - 1) * channels, axis=1)
    rows = windows[np.arange(len(image)), indices[:, 0] * channels]
    taps = sliding_window_view(rows, length * channels, axis=1)[:, ::channels]
    return np.einsum("rtx,rt->rx", taps, weights).reshape(len(image), length, *image.shape[2:])
