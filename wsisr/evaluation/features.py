"""The metrics of local structure: FSIM (Zhang et al. 2011) and GMSD (Xue et al. 2013)."""

import math
from functools import lru_cache

import numpy as np

from wsisr.evaluation.planes import Plane, block_means, luma, yiq
from wsisr.records import Pixels

_SCHARR, _PREWITT = (3 / 16, 10 / 16), (1 / 3, 1 / 3)
_WAVELENGTHS = np.array([6, 12, 24, 48])
_ORIENTATIONS = 4
_TINY = np.finfo(np.float32).eps

_NOISE_MARGIN = (math.sqrt(math.pi / 2) + 2 * math.sqrt(2 - math.pi / 2)) / 1.7
"""A Rayleigh variable's mean plus two deviations, over Kovesi's empirical correction."""


def fsim(truth: Pixels, result: Pixels) -> float:
    """The colour form, FSIMc. As published, it first shrinks large images to about 256 px."""
    shrink = max(1, round(min(truth.shape[:2]) / 256))
    y, i, q = block_means(np.stack([yiq(truth), yiq(result)], axis=1), shrink)
    congruency = np.stack([_phase_congruency(plane) for plane in y])
    colour = np.abs(_agreement(i, 200) * _agreement(q, 200)) ** np.float32(0.03)
    similarity = _agreement(congruency, 0.85) * _agreement(_gradient(y, _SCHARR), 160) * colour
    return float(np.average(similarity, weights=congruency.max(axis=0)))


def gmsd(truth: Pixels, result: Pixels) -> float:
    pair = block_means(np.stack([luma(truth), luma(result)]), 2)
    return float(np.std(_agreement(_gradient(pair, _PREWITT), 170)))


def _agreement(pair: Plane, stabiliser: float) -> Plane:
    first, second = pair
    return (2 * first * second + stabiliser) / (first * first + second * second + stabiliser)


def _gradient(pair: Plane, smoothing: tuple[float, float]) -> Plane:
    """The magnitude under a 3×3 operator, with zeros beyond the edge as both papers have it."""
    outer, centre = smoothing
    padded = np.pad(pair, ((0, 0), (1, 1), (1, 1)))
    across, down = padded[:, :, 2:] - padded[:, :, :-2], padded[:, 2:] - padded[:, :-2]
    across = outer * (across[:, 2:] + across[:, :-2]) + centre * across[:, 1:-1]
    down = outer * (down[:, :, 2:] + down[:, :, :-2]) + centre * down[:, :, 1:-1]
    return np.sqrt(across * across + down * down)


@lru_cache(maxsize=4)
def _log_gabor_bank(height: int, width: int) -> tuple[Plane, Plane]:
    """Spectra, orientation × wavelength × height × width, and each orientation's gain for white noise.

    The gain is the noise amplitude of the summed responses over that of the finest one.
    """
    fy, fx = np.fft.fftfreq(height)[:, None], np.fft.fftfreq(width)
    radius, angle = np.hypot(fy, fx), np.arctan2(-fx, fy)
    radius[0, 0] = 1
    radial = np.exp(-(np.log(radius * _WAVELENGTHS[:, None, None]) ** 2) / (2 * math.log(0.55) ** 2))
    radial /= 1 + (radius / 0.45) ** 30
    radial[:, 0, 0] = 0
    step = math.pi / _ORIENTATIONS
    turn = (angle - step * np.arange(_ORIENTATIONS)[:, None, None] + math.pi) % math.tau - math.pi
    bank = np.exp(-(turn**2) / (2 * (step / 1.2) ** 2))[:, None] * radial
    even = np.fft.ifft2(bank.sum(axis=1), norm="ortho").real
    gain = np.sqrt(np.sum(even**2, axis=(1, 2)) / np.sum(bank[:, 0] ** 2, axis=(1, 2)))
    return bank.astype(np.float32), gain.astype(np.float32)


def _phase_congruency(plane: Plane) -> Plane:
    """Kovesi's second measure: how far the wavelengths agree in phase, beyond what noise would give."""
    from scipy import fft

    spectrum = fft.fft2(plane)
    energy, amplitude = np.full_like(plane, _TINY), np.full_like(plane, _TINY)
    for filters, noise_gain in zip(*_log_gabor_bank(*plane.shape), strict=True):
        responses = fft.ifft2(spectrum * filters, overwrite_x=True)
        amplitudes = np.abs(responses)
        total = responses.sum(axis=0)
        length = np.abs(total)
        # Along their sum the responses add up to its length; across it they count against.
        responses *= total.conj()
        in_phase = length - np.abs(responses.imag).sum(axis=0) / (length + _TINY)
        finest = amplitudes[0].ravel()
        median = np.partition(finest, finest.size // 2)[finest.size // 2]
        noise = median * noise_gain / math.sqrt(math.log(2))
        energy += np.maximum(in_phase - noise * _NOISE_MARGIN, 0)
        amplitude += amplitudes.sum(axis=0)
    return energy / amplitude
