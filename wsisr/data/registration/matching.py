"""Finds the affine transform between two pictures of the same tissue, to a small fraction of a pixel.

Every transform here takes a point of `fixed` to the same place in `moving`. Both are grey.
"""

from __future__ import annotations

import itertools
import math

import numpy as np
from numpy.linalg import inv
from scipy import fft, ndimage

from wsisr.data.registration.refinement import (
    AFFINE,
    MIN_SIDE,
    SETTLED,
    SHIFTS,
    Match,
    band,
    evenness,
    overlaid,
    refine,
)
from wsisr.data.registration.warping import Floats, Transform, magnification, shift, size_of, turn, warp, zoom
from wsisr.geometry import Size

_SEARCH_SIDE = 112
_ZOOMS = 1.025 ** np.arange(-4, 5)
_DEGREES = 1.5 * np.arange(-4, 5)
"""With `_ZOOMS`, a grid fine enough that the nearest node is within a pixel at `_SEARCH_SIDE`."""

_MAX_FIELD_RATIO = 12
"""Bounds the search's time and memory, which a wrong pixel size could otherwise make endless."""
_REFINED_SIDE = 320
"""More pixels than this would add nothing to six numbers."""
_MIN_LOCAL_CORRELATION = 0.4
_GLASS_ENERGY = 1.0
"""The fine detail of bare glass is weaker than this, in squared grey levels."""


def register(fixed: Floats, moving: Floats, guess: Transform) -> Transform | None:
    """For any shift, a turn of up to 6° and a scale within 10% of the guess. None if nothing fits."""
    side, larger = sorted((math.sqrt(fixed.size), math.sqrt(moving.size) / magnification(guess)))
    if larger > _MAX_FIELD_RATIO * side:
        return None
    steps = [max(1.0, side / _SEARCH_SIDE), max(1.0, side / _REFINED_SIDE)]
    transform = _search(fixed, moving, guess, steps[0])
    for step in dict.fromkeys(steps):
        small = _shrunk(fixed, zoom(step))
        match = refine(small, moving, transform @ zoom(step), AFFINE)
        if match is None or not _same_inside(small, moving, match.transform):
            return None
        transform = match.transform @ zoom(1 / step)
    return transform


def register_nearby(fixed: Floats, moving: Floats) -> Match | None:
    """For a `moving` that holds all of `fixed`, at very nearly the same scale and angle.

    Those two change only if that clearly explains the strain. Otherwise they would follow a seam, or nuclei
    that two scanners see at different depths.
    """
    shifted = refine(fixed, moving, _best_shift([_texture(fixed)], [_texture(moving)])[2], SHIFTS)
    if shifted is None or shifted.strain < SETTLED:
        return shifted
    stretched = refine(fixed, moving, shifted.transform, AFFINE)
    return stretched if stretched and stretched.strain < shifted.strain / 5 else shifted


def _shrunk(image: Floats, scaling: Transform) -> Floats:
    width, height = np.array(size_of(image)) / scaling.diagonal()[:2]
    return warp(image, scaling, Size(max(1, int(width)), max(1, int(height))))


def _fine_detail(image: Floats) -> Floats:
    """A band whose correlation has a narrow peak."""
    return band(image, 1.0, 9)


def _texture(image: Floats) -> Floats:
    detail = _fine_detail(image)
    return detail * evenness(detail)


def _search(fixed: Floats, moving: Floats, guess: Transform, step: float) -> Transform:
    """Turning one picture and scaling the other leaves a single inverse FFT for each node of the grid."""
    small = _texture(_shrunk(fixed, zoom(step)))
    size = size_of(small)
    centre = shift(size.width / 2, size.height / 2)
    turns = [centre @ turn(degrees) @ inv(centre) for degrees in _DEGREES]
    turned = [warp(np.pad(small, 1), shift(1, 1) @ each, size) for each in turns]
    scaling = guess @ zoom(step)
    other = _texture(_shrunk(moving, scaling))
    which_turn, which_zoom, offset = _best_shift(turned, [_shrunk(other, zoom(each)) for each in _ZOOMS])
    return scaling @ zoom(_ZOOMS[which_zoom]) @ offset @ inv(zoom(step) @ turns[which_turn])


def _best_shift(fixed: list[Floats], moving: list[Floats]) -> tuple[int, int, Transform]:
    """The pair with the highest cross-correlation, by index, and its shift in whole pixels."""
    reach = np.max([image.shape for image in moving], axis=0)
    shape = [fft.next_fast_len(int(length), real=True) for length in reach + fixed[0].shape]
    first, second = ([fft.rfft2(image, shape) for image in images] for images in (fixed, moving))
    peaks = []
    for (i, a), (j, b) in itertools.product(enumerate(first), enumerate(second)):
        correlation = fft.irfft2(a.conj() * b, shape)
        place = correlation.argmax()
        peaks.append((correlation.flat[place], i, j, place))
    _, i, j, place = max(peaks)
    wrapped = np.array(np.unravel_index(place, shape))
    y, x = np.where(wrapped < reach, wrapped, wrapped - shape)
    return i, j, shift(x, y)


def _same_inside(fixed: Floats, moving: Floats, transform: Transform) -> bool:
    """Whether most of the tissue agrees. Any two cores agree along their round outline, and strongly."""
    a, b = map(_fine_detail, overlaid(fixed, moving, transform))
    aa, bb, ab = (ndimage.uniform_filter(product, 13) for product in (a * a, b * b, a * b))
    # These filters smear an edge over 10 pixels each way.
    inside = ndimage.minimum_filter(aa > _GLASS_ENERGY, 31)
    if inside.sum() < MIN_SIDE**2 / 4:  # Scattered cells are all outline, and no two sets are alike.
        return True
    return bool(np.median(ab[inside] / np.sqrt(np.abs(aa * bb)[inside] + 1e-6)) >= _MIN_LOCAL_CORRELATION)
