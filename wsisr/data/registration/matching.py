"""Finds the affine transform between two pictures of the same tissue, to a small fraction of a pixel.

Every transform here takes a point of `fixed` to the same place in `moving`. Both are grey.
"""

import math

import numpy as np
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
from wsisr.data.registration.warping import (
    Floats,
    Transform,
    magnification,
    resampled,
    shift,
    zoom,
)

_REFINED_SIDES = (112, 320)
"""A guess is within a pixel at the first. More pixels than the second would add nothing to six numbers."""
_MAX_FIELD_RATIO = 12
_MIN_LOCAL_CORRELATION = 0.4
_GLASS_ENERGY = 1.0
"""The fine detail of bare glass is weaker than this, in squared grey levels."""


def register(fixed: Floats, moving: Floats, transform: Transform) -> Transform | None:
    """Makes a close guess exact. None if the pictures do not agree."""
    side, larger = sorted((math.sqrt(fixed.size), math.sqrt(moving.size) / magnification(transform)))
    if larger > _MAX_FIELD_RATIO * side:
        return None
    for step in dict.fromkeys(max(1.0, side / each) for each in _REFINED_SIDES):
        small = resampled(fixed, zoom(step))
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
    shifted = refine(fixed, moving, _best_shift(_texture(fixed), _texture(moving)), SHIFTS)
    if shifted is None or shifted.strain < SETTLED:
        return shifted
    stretched = refine(fixed, moving, shifted.transform, AFFINE)
    return stretched if stretched and stretched.strain < shifted.strain / 5 else shifted


def _fine_detail(image: Floats) -> Floats:
    """A band whose correlation has a narrow peak."""
    return band(image, 1.0, 9)


def _texture(image: Floats) -> Floats:
    detail = _fine_detail(image)
    return detail * evenness(detail)


def _best_shift(fixed: Floats, moving: Floats) -> Transform:
    """In whole pixels, where the cross-correlation is highest."""
    reach = np.array(moving.shape)
    shape = [fft.next_fast_len(int(length), real=True) for length in reach + fixed.shape]
    correlation = fft.irfft2(fft.rfft2(fixed, shape).conj() * fft.rfft2(moving, shape), shape)
    wrapped = np.array(np.unravel_index(correlation.argmax(), shape))
    y, x = np.where(wrapped < reach, wrapped, wrapped - shape)
    return shift(x, y)


def _same_inside(fixed: Floats, moving: Floats, transform: Transform) -> bool:
    """Whether most of the tissue agrees. Any two cores agree along their round outline, and strongly."""
    a, b = map(_fine_detail, overlaid(fixed, moving, transform))
    aa, bb, ab = (ndimage.uniform_filter(product, 13) for product in (a * a, b * b, a * b))
    # These filters smear an edge over 10 pixels each way.
    inside = ndimage.minimum_filter(aa > _GLASS_ENERGY, 31)
    if inside.sum() < MIN_SIDE**2 / 4:  # Scattered cells are all outline, and no two sets are alike.
        return True
    return bool(np.median(ab[inside] / np.sqrt(np.abs(aa * bb)[inside] + 1e-6)) >= _MIN_LOCAL_CORRELATION)
