"""Finds earlier JPEG compression in decoded pixels, wherever its grid of blocks now lies.

On that grid the coarse cosines of a block are multiples of JPEG's steps.
"""

from functools import cache

import numpy as np

from wsisr.measuring.planes import Floats, cosines, filtered, squares
from wsisr.records import LOSSLESS, Coding, Degradation, Pixels

BLOCK = 8
CONVINCING = 12.0
"""The score of a cosine's multiples above which chance does not explain them."""
AGREEING = 3
"""Cosines that must be convincing."""

# A block's mean and coarsest cosines, with their steps in the standard table of quality 50.
_FREQUENCIES = ((0, 0), (0, 1), (1, 0), (1, 1), (0, 2), (2, 0), (1, 2), (2, 1), (2, 2))
_STANDARD_STEPS = np.array([16, 11, 12, 12, 10, 14, 14, 13, 16])
_STEPS = np.arange(3, 101)
_PER_LEVEL, _BINS = 2, 256
_COSINES = cosines(BLOCK)
_COARSE = np.stack([np.outer(_COSINES[v], _COSINES[u]).ravel() for v, u in _FREQUENCIES], 1)


def earlier_jpeg(pixels: Pixels, planes: Floats) -> Degradation:
    """The heaviest that is found, or else lossless. `planes` are the luma and chroma of `pixels`."""
    if min(planes.shape[1:]) < 3 * BLOCK:
        return Degradation()
    scores = _grid_scores(np.stack([planes[0], pixels[..., 1]]))
    # Light compression may lie over heavier, on another grid.
    grids = [
        divmod(int(at), BLOCK) for at in np.argsort(-scores, kind="stable")[:2] if scores[at] > CONVINCING
    ]
    found = (_on_grid(pixels[y:, x:], planes[:, y:, x:]) for y, x in grids)
    return min(found, key=lambda each: each.quality, default=Degradation())


def _on_grid(pixels: Pixels, planes: Floats) -> Degradation:
    values = squares(np.concatenate([planes, pixels[None, :, :, 1]]), BLOCK) @ _COARSE
    values[:, :, 0] -= np.roll(values[:, :, 0], 1, 1)  # Means differ by whole steps.
    steps, scores = _steps(values.mT)
    luma, blue, red, green = scores.clip(0)
    # Where chroma was flattened, green has luma's steps too.
    plane = 3 if green.sum() > 1.5 * luma.sum() else 0
    found = scores[plane] > CONVINCING
    if found.sum() < AGREEING:
        return Degradation()
    multiplier = float(np.median((steps[plane] / _STANDARD_STEPS)[found]))
    # Chroma's first steps are 17 and 18. Subsampled chroma has none on this grid.
    as_expected = np.abs(steps[1:3, :3] / (17.5 * multiplier) - 1) < 0.15
    full = (np.stack([blue, red])[:, :3] * as_expected > CONVINCING).sum() >= 2
    coding: Coding = "rgb" if plane else "ycbcr" if full else "subsampled"
    quality = LOSSLESS - 50 * multiplier if multiplier <= 1 else 50 / multiplier
    return Degradation(quality=float(round(quality)), coding=coding)


def _grid_scores(planes: Floats) -> Floats:
    """How well steps explain two cosines of luma or of green, for blocks that begin at each of 8×8 places."""
    height, width = ((length + 1) // BLOCK * BLOCK - 1 for length in planes.shape[1:])
    across = filtered(planes[:, :height, :width].mT.copy(), _COSINES[1:2])[:, :, 0]
    values = filtered(across.mT.copy(), _COSINES[1:3])
    # From plane × row × cosine × column.
    by_grid = values.reshape(2, -1, BLOCK, 2, width // BLOCK, BLOCK).transpose(2, 5, 0, 3, 1, 4)
    return _steps(by_grid.reshape(BLOCK**2, 4, -1))[1].clip(0).reshape(-1, 2, 2).sum(2).max(1)


def _steps(values: Floats) -> tuple[np.ndarray, Floats]:
    """From plane × cosine × block: the step that best explains each plane's cosine, and its score."""
    planes, count, _ = values.shape
    sizes = np.abs(values)  # In place from here on, since fresh memory costs more than the sums.
    sizes *= _PER_LEVEL
    sizes += 0.5
    bins = np.minimum(sizes, _BINS - 1, out=sizes).astype(np.intp)
    bins += _BINS * np.arange(planes * count).reshape(planes, count, 1)
    counts = np.bincount(bins.ravel(), minlength=planes * count * _BINS).reshape(planes, count, _BINS)
    # A value that is repeated, as in a drawing, is no more evidence than a few are.
    scores = np.minimum(counts, 40, out=counts).astype(np.float32) @ _likelihoods()
    return _STEPS[scores.argmax(2)], scores.max(2)


@cache
def _likelihoods() -> Floats:
    """Value × step: the log odds that the value is a multiple of the step, but for later rounding."""
    values = np.arange(_BINS)[:, None] / _PER_LEVEL
    spread = 0.3 + _STEPS / 14
    miss = (values + _STEPS / 2) % _STEPS - _STEPS / 2
    odds = np.log(0.15 + 0.85 * _STEPS / (spread * np.sqrt(2 * np.pi)) * np.exp(-((miss / spread) ** 2) / 2))
    odds[values < _STEPS / 2] = 0  # Smooth tissue is as near to nil as compression is.
    odds[-1] = 0
    return odds.astype(np.float32)
