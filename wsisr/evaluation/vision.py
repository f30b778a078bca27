"""Signal-to-noise ratios through a model of the eye: NQM and WSNR (Damera-Venkata et al. 2000)."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wsisr.evaluation.planes import Plane, decibels, luma, power
from wsisr.records import Pixels

_BANDS = np.array([2, 4, 8, 16, 32])[:, None, None]
"""The centres of NQM's octaves, in cycles per image."""

_VIEWING_ANGLE = math.degrees(1 / 3.5)
"""NQM's viewer sits 3.5 image heights away."""

_CYCLES_PER_DEGREE_AT_NYQUIST = 60
_MOST_VISIBLE_FREQUENCY = 7.8909


def _sensitivity(cycles_per_degree: ArrayLike) -> NDArray[np.float64]:
    """Mannos and Sakrison's contrast sensitivity function."""
    scaled = 0.114 * np.asarray(cycles_per_degree)
    return 2.6 * (0.0192 + scaled) * np.exp(-(scaled**1.1))


def _threshold(cycles_per_degree: ArrayLike) -> Plane:
    """The least contrast that can be seen."""
    return (1 / (200 * _sensitivity(cycles_per_degree))).astype(np.float32)


@lru_cache(maxsize=4)
def _noise_weights(height: int, width: int) -> Plane:
    fy, fx = np.fft.fftfreq(height)[:, None], np.fft.fftfreq(width)
    # The eye resolves 30% less along the diagonals.
    acuity = 0.85 + 0.15 * np.cos(4 * np.arctan2(fy, fx))
    frequency = 2 * _CYCLES_PER_DEGREE_AT_NYQUIST * np.hypot(fy, fx) / acuity
    return _sensitivity(np.maximum(frequency, _MOST_VISIBLE_FREQUENCY)).astype(np.float32)


def wsnr(truth: Pixels, result: Pixels) -> float:
    from scipy import fft

    signal = luma(truth)
    noise = np.abs(fft.fft2(signal - luma(result), norm="ortho"))
    return decibels(power(signal), power(noise * _noise_weights(*signal.shape)))


@lru_cache(maxsize=4)
def _cosine_log_bank(height: int, width: int) -> Plane:
    """Peli's filters on the half spectrum: the low-pass one, then the bands."""
    radius = np.hypot(np.fft.fftfreq(height)[:, None] * height, np.fft.rfftfreq(width) * width)
    relative = np.concatenate([[1 + radius / 2], radius / _BANDS])
    return (0.5 + 0.5 * np.cos(np.pi * np.log2(np.clip(relative, 0.5, 2)))).astype(np.float32)


def _bands_and_contrasts(image: Pixels) -> tuple[Plane, Plane]:
    """A band's contrast is its value over the sum of all coarser ones."""
    from scipy import fft

    shape = image.shape[:2]
    layers = fft.irfft2(fft.rfft2(luma(image)) * _cosine_log_bank(*shape), shape)
    contrasts, background = np.zeros_like(layers[1:]), layers[0]
    for band, contrast in zip(layers[1:], contrasts, strict=True):
        np.divide(band, background, out=contrast, where=background != 0)
        background += band
    return layers[1:], contrasts


def nqm(truth: Pixels, result: Pixels) -> float:
    true_bands, true_contrasts = _bands_and_contrasts(truth)
    bands, contrasts = _bands_and_contrasts(result)
    # A change smaller than this is masked by the contrast already there. The authors' program, which
    # published scores come from, takes this threshold at the band's number and not at its frequency.
    masked = 0.86 * true_contrasts - 0.56 * _threshold(np.log2(_BANDS))
    change = np.abs(np.where(np.abs(contrasts) > 1, 1, contrasts) - true_contrasts)
    bands = np.where(change < masked, true_bands, bands)
    visible = _threshold(_BANDS / _VIEWING_ANGLE)
    true_seen = np.sum(true_bands * (np.abs(true_contrasts) >= visible), axis=0)
    seen = np.sum(bands * (np.abs(contrasts) >= visible), axis=0)
    return decibels(power(true_seen), power(true_seen - seen))
