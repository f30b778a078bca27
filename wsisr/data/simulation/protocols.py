"""The fixed degradations that models are scored on."""

import io
from collections.abc import Callable
from functools import partial

import numpy as np
from PIL import Image

from wsisr.data.images import resized
from wsisr.errors import UsageError
from wsisr.records import Degradation, Pixels

Protocol = Callable[[Pixels, int], tuple[Pixels, Degradation]]
"""From the true image and the scale to the input, with its true blur and what its container says."""

SPECKLE_SHARE = 0.001
DEFOCUS = 0.4


def _gaussian(image: np.ndarray, sigma: float, radius: int | None = None) -> np.ndarray:
    from scipy.ndimage import gaussian_filter

    return gaussian_filter(image.astype(float), sigma, radius=radius, axes=(0, 1))


def _blurred(image: Pixels, sigma: float, radius: int | None = None) -> Pixels:
    return _gaussian(image, sigma, radius).round().astype(np.uint8)


def _bicubic(truth: Pixels, scale: int) -> tuple[Pixels, Degradation]:
    return resized(truth, 1 / scale), Degradation()


def _blur(truth: Pixels, scale: int, sigma: float = 1.0) -> tuple[Pixels, Degradation]:
    # The robustness tests change σ without telling the model, as in the STAR-RL paper's table 6.
    return resized(_blurred(truth, sigma, radius=1), 1 / scale), Degradation(blur=0.74 / scale)


def defocused(truth: Pixels, scale: int) -> Pixels:
    """The scanner protocol before its JPEG."""
    return resized(_blurred(truth, DEFOCUS * scale), 1 / scale)


def _jpeg(image: Pixels, quality: int) -> Pixels:
    file = io.BytesIO()
    Image.fromarray(image).save(file, "JPEG", quality=quality, subsampling="4:2:0")
    return np.asarray(Image.open(file))


def _with_noise(image: Pixels, sigma: float) -> Pixels:
    return np.random.default_rng(0).normal(image, sigma).round().clip(0, 255).astype(np.uint8)


def _scanner(truth: Pixels, scale: int) -> tuple[Pixels, Degradation]:
    return _jpeg(defocused(truth, scale), 80), Degradation(blur=DEFOCUS, quality=80, coding="subsampled")


def _resaved(truth: Pixels, scale: int) -> tuple[Pixels, Degradation]:
    return _jpeg(defocused(truth, scale), 55), Degradation(blur=DEFOCUS)


def _noisy(truth: Pixels, scale: int) -> tuple[Pixels, Degradation]:
    return _with_noise(defocused(truth, scale), 4), Degradation(blur=DEFOCUS)


def _sharpened(truth: Pixels, scale: int) -> tuple[Pixels, Degradation]:
    low = resized(truth, 1 / scale).astype(float)
    sharp = low + 0.8 * (low - _gaussian(low, 1))
    return sharp.round().clip(0, 255).astype(np.uint8), Degradation()


def _speckled(truth: Pixels, scale: int, value: int) -> tuple[Pixels, Degradation]:
    low = resized(truth, 1 / scale).copy()
    low[np.random.default_rng(0).random(low.shape[:2]) < SPECKLE_SHARE] = value
    return low, Degradation()


def _gaussian_noise(truth: Pixels, scale: int) -> tuple[Pixels, Degradation]:
    return _with_noise(resized(truth, 1 / scale), 3), Degradation()


STANDARD: dict[str, Protocol] = {
    "scanner": _scanner,
    "resaved": _resaved,
    "noisy": _noisy,
    "sharpened": _sharpened,
    "bicubic": _bicubic,
    "blur": _blur,
}
PROTOCOLS: dict[str, Protocol] = {
    **STANDARD,
    **{f"blur-{sigma}": partial(_blur, sigma=sigma) for sigma in (0.6, 0.8, 1.0, 1.2, 1.4)},
    "salt": partial(_speckled, value=255),
    "pepper": partial(_speckled, value=0),
    "gaussian-noise": _gaussian_noise,
}


def find_protocol(name: str) -> Protocol:
    if name not in PROTOCOLS:
        raise UsageError(f"no protocol {name!r}; the protocols are {', '.join(PROTOCOLS)}")
    return PROTOCOLS[name]
