"""Finds roughly where one picture of tissue lies in another, at any shift, turn and scale."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from wsisr.data.registration.warping import Floats, Transform, resampled, zoom

SIDES = ((224, 224), (448, 448), (448, 112), (112, 448), (896, 224), (224, 896), (896, 112), (112, 896))
"""At which to search two pictures, in turn. SIFT is slow, and the first will do if the fields are alike."""

_SHADING = 12
"""The σ, in the pixels that are searched, of the brightness that is taken away."""
_CONTRAST = 0.5
"""SIFT's thresholds are absolute, so what is left is given this deviation."""
_MOST_KEYPOINTS = 4000
"""Matching takes time and memory by their square."""
_STRONGEST_RATIO = 0.8
_TOLERANCE = 2.0
"""In the pixels that were searched."""
_FEWEST_AGREEING = 5


class Keypoints(NamedTuple):
    points: NDArray[np.float64]
    """x and y, in the picture's own pixels."""
    descriptors: NDArray[np.uint8]
    step: float
    """The picture's pixels to one that was searched."""


def find_keypoints(grey: Floats, side: int) -> Keypoints | None:
    """In the picture brought to the area of a square of this side."""
    from skimage.feature import SIFT

    step = math.sqrt(grey.size) / side
    searched, sift = resampled(grey, zoom(step)), SIFT(upsampling=1)
    searched -= ndimage.gaussian_filter(searched, _SHADING)
    try:
        sift.detect_and_extract(searched * _CONTRAST / max(1.0, float(searched.std())))
    except RuntimeError, IndexError:  # It found none, or the picture is too narrow to search.
        return None
    assert sift.positions is not None and sift.descriptors is not None
    largest = slice(-_MOST_KEYPOINTS, None)  # They come octave by octave.
    return Keypoints((sift.positions[largest, ::-1] + 0.5) * step, sift.descriptors[largest], step)


def agreed_transform(fixed: Keypoints, moving: Keypoints) -> Transform | None:
    """The shift, turn and scale that take the most of the first's keypoints to their like in the second."""
    from skimage.feature import match_descriptors
    from skimage.measure import ransac
    from skimage.transform import SimilarityTransform

    if min(len(fixed.points), len(moving.points)) < _FEWEST_AGREEING:
        return None
    matches = match_descriptors(fixed.descriptors, moving.descriptors, max_ratio=_STRONGEST_RATIO)
    # A keypoint comes once for each of its orientations, and must not agree with itself.
    pairs = np.unique(np.hstack([fixed.points[matches[:, 0]], moving.points[matches[:, 1]]]), axis=0)
    if len(pairs) < _FEWEST_AGREEING:
        return None
    found, agreeing = ransac(
        (pairs[:, :2], pairs[:, 2:]),
        SimilarityTransform,
        min_samples=2,
        residual_threshold=_TOLERANCE * moving.step,
        is_data_valid=lambda *ends: all((first != second).any() for first, second in ends),
        max_trials=2000,
        stop_probability=0.9999,
        rng=0,
    )
    return found.params if agreeing is not None and agreeing.sum() >= _FEWEST_AGREEING else None
