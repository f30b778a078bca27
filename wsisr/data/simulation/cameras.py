"""The cameras that training draws from. Their mix is what a model expects where the measures leave doubt."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from wsisr.data.simulation.camera import Camera, Codec
from wsisr.records import MAX_BLUR, WORST_QUALITY, Coding

Random = np.random.Generator


def random_camera(rng: Random, lossless_share: float) -> Camera:
    lossless = rng.random() < lossless_share
    kinds = list(_MIX)
    camera = kinds[rng.choice(len(kinds), p=[shares[not lossless] for shares in _MIX.values()])](rng)
    if rng.random() < 0.05:
        camera = replace(camera, dead=10 ** rng.uniform(-4, -2.7))
    if lossless:
        return camera
    codecs = [_codec(rng) for _ in range(1 + (rng.random() < 0.15))]
    return replace(camera, codecs=tuple(codecs), hidden=rng.random() < 0.25)


def _reduction(rng: Random) -> Camera:
    """A finer scan made smaller, as in the papers, or in a pyramid."""
    blur = rng.choice([0, rng.uniform(0.05, 0.5), rng.uniform(0.5, MAX_BLUR)], p=[0.42, 0.53, 0.05])
    return Camera(blur=float(blur), three_taps=rng.random() < 0.5)


def _sharpened(rng: Random) -> Camera:
    """One whose pixels are coarser than its optics, with an unsharp mask."""
    camera = Camera(blur=_sometimes(rng, 0.5, 0.1, 0.45), noise=_sometimes(rng, 0.3, 0.3, 2))
    return _with_mask(camera, rng, rng.uniform(0.3, 1.3))


def _noisy(rng: Random) -> Camera:
    return Camera(
        softness=_sometimes(rng, 0.15, 0.2, 1),
        blur=rng.uniform(0.1, 0.55),
        noise=rng.uniform(0.7, 6),
        luma_noise=_sometimes(rng, 0.2, 0, 3),
    )


def _scanner(rng: Random) -> Camera:
    """A slide scanner, whose pixels are about as fine as its optics."""
    camera = Camera(
        softness=_sometimes(rng, 0.15, 0.2, 0.8),
        blur=rng.uniform(0.22, 0.56),
        aberration=(aberration := _sometimes(rng, 0.2, 0, 0.25)),
        fringes=aberration / 2,
        box=rng.random() < 0.15,
        mosaic=rng.random() < 0.1,
        noise=_sometimes(rng, 0.3, 0.3, 2.5),
    )
    return _with_mask(camera, rng, _sometimes(rng, 0.1, 0.2, 1))


def _microscope(rng: Random) -> Camera:
    """A colour camera on a microscope, whose pixels are finer than its optics."""
    camera = Camera(
        softness=rng.uniform(0.2, 1.4),
        blur=rng.uniform(0.3, 0.95),
        aberration=rng.uniform(0.05, 0.4),
        fringes=rng.uniform(0, 0.9),
        box=True,
        mosaic=rng.random() < 0.6,
        noise=rng.uniform(0.3, 3),
        luma_noise=_sometimes(rng, 0.5, 0, 2),
        blotches=_sometimes(rng, 0.8, 0, 3.5),
        streaks=_sometimes(rng, 0.4, 0, 2),
        chroma_blur=_sometimes(rng, 0.6, 0.5, 1.3),
    )
    return _with_mask(camera, rng, _sometimes(rng, 0.7, 0.2, 1.5))


_MIX: dict[Callable[[Random], Camera], tuple[float, float]] = {
    _reduction: (0.48, 0.13),
    _sharpened: (0.07, 0.02),
    _noisy: (0.15, 0.02),
    _scanner: (0.06, 0.71),
    _microscope: (0.24, 0.12),
}
"""The share of each among lossless scans, and among compressed ones."""


def _with_mask(camera: Camera, rng: Random, amount: float) -> Camera:
    """The same instrument often made the finer scan, and sharpened that too."""
    return replace(
        camera,
        amount=amount,
        radius=rng.uniform(0.6, 1.5),
        luma_only=rng.random() < 0.4,
        truth_amount=amount * (rng.random() < (0.9 if camera.softness else 0.4)),
    )


def _codec(rng: Random) -> Codec:
    quality = round(rng.uniform(65, 95) if rng.random() < 0.7 else rng.uniform(WORST_QUALITY, 65))
    codings: list[Coding] = ["subsampled", "rgb", "ycbcr", "ycbcr"]
    kind = rng.choice(len(codings), p=[0.6, 0.25, 0.08, 0.07])
    y, x = rng.integers(16, size=2).tolist()
    return Codec(quality, codings[kind], int(rng.integers(33, 43)) if kind == 3 else 0, (y, x))


def _sometimes(rng: Random, chance: float, least: float, most: float) -> float:
    return rng.uniform(least, most) if rng.random() < chance else 0.0
