"""Both papers' image quality metrics. Each takes the truth, then the result; docs/metrics.md defines them.

SciPy and scikit-image load on first use, since training and reports want PSNR alone.
"""

import math
from collections.abc import Callable

import numpy as np

from wsisr.evaluation.features import fsim, gmsd
from wsisr.evaluation.planes import Plane, block_means, decibels, luma, power
from wsisr.evaluation.vision import nqm, wsnr
from wsisr.records import Pixels

_SSIM_WINDOW = 11
_MS_SSIM_WEIGHTS = np.array([0.0448, 0.2856, 0.3001, 0.2363, 0.1333])


def _mse(truth: Pixels, result: Pixels) -> float:
    return power(np.subtract(truth, result, dtype=np.float32))


def psnr(truth: Pixels, result: Pixels) -> float:
    return decibels(255**2, _mse(truth, result))


def rmse(truth: Pixels, result: Pixels) -> float:
    return math.sqrt(_mse(truth, result))


def snr(truth: Pixels, result: Pixels) -> float:
    return decibels(power(truth.astype(np.float32)), _mse(truth, result))


def _similarity(truth: Plane, result: Plane, *, luminance: bool = True) -> float:
    from skimage.metrics import structural_similarity

    # A huge K1 makes the luminance term 1, which leaves contrast and structure.
    k1 = 0.01 if luminance else 1e3
    return float(
        structural_similarity(
            truth, result, data_range=255, gaussian_weights=True, use_sample_covariance=False, K1=k1
        )
    )


def ssim(truth: Pixels, result: Pixels) -> float:
    channels = [(truth[..., c].astype(np.float32), result[..., c].astype(np.float32)) for c in range(3)]
    return sum(_similarity(*pair) for pair in channels) / 3


def ms_ssim(truth: Pixels, result: Pixels) -> float:
    """Over as many of the five scales as the window fits, their weights scaled to the usual sum."""
    weights = _MS_SSIM_WEIGHTS[: (min(truth.shape[:2]) // _SSIM_WINDOW).bit_length()]
    pair = np.stack([luma(truth), luma(result)])
    terms = []
    for _ in weights[1:]:
        terms.append(_similarity(*pair, luminance=False))
        pair = block_means(pair, 2)
    terms.append(_similarity(*pair))
    return float(np.prod(np.maximum(terms, 0) ** (weights * _MS_SSIM_WEIGHTS.sum() / weights.sum())))


def mutual_information(truth: Pixels, result: Pixels) -> float:
    """In bits, between the two images' 8-bit luma."""
    first, second = (np.rint(luma(image)).astype(np.intp).ravel() for image in (truth, result))

    def entropy(levels: np.typing.NDArray[np.intp]) -> float:
        counts = np.bincount(levels)
        shares = counts[counts > 0] / levels.size
        return float(-shares @ np.log2(shares))

    return max(0.0, entropy(first) + entropy(second) - entropy(first * 256 + second))


METRICS: dict[str, Callable[[Pixels, Pixels], float]] = {
    "psnr": psnr,
    "ssim": ssim,
    "fsim": fsim,
    "gmsd": gmsd,
    "rmse": rmse,
    "snr": snr,
    "mi": mutual_information,
    "ms_ssim": ms_ssim,
    "nqm": nqm,
    "wsnr": wsnr,
}
