"""Gives one scanner's picture the colours of another's."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from wsisr.data.registration.warping import Floats
from wsisr.records import Pixels

_SMOOTHING = 2.0
_RESTRAINT = 3.0
"""In squared grey levels. Two stains span only a plane of colours; off it, the map changes nothing."""


def colour_map(source: Floats, target: Pixels) -> Callable[[Floats], Floats]:
    """From two aligned pictures of one size, the pixel-by-pixel map from the first's colours to the second's.

    It mixes the channels and bends each one's tone curve. The target is usually blurrier, which a plain fit
    would take for lower contrast. So the fit sees smoothed pictures, and has terms for blur that the map
    leaves out.
    """
    mean = source.mean(axis=(0, 1), dtype=np.float64).astype(np.float32)

    def terms(image: Floats) -> Floats:
        centred = image - mean
        return np.concatenate([centred, centred * centred / 255], axis=2)

    def smoothed(image: Floats) -> Floats:
        return ndimage.gaussian_filter(image, _SMOOTHING, axes=(0, 1))

    colours = smoothed(terms(source))
    blur = ndimage.laplace(colours[..., :3], axes=(0, 1))
    known = np.dstack([colours, blur, ndimage.laplace(blur, axes=(0, 1))]).reshape(-1, 12).astype(np.float64)
    change = smoothed(target - source).reshape(-1, 3).astype(np.float64)
    centre = known.mean(axis=0)
    known -= centre
    restraint = np.diag([_RESTRAINT] * 6 + [1e-6] * 6) * len(known)
    fit = np.linalg.solve(known.T @ known + restraint, known.T @ change)
    matrix = (fit[:6] + np.eye(6, 3)).astype(np.float32)
    offset = (mean + change.mean(axis=0) - centre @ fit).astype(np.float32)
    return lambda image: terms(image) @ matrix + offset
