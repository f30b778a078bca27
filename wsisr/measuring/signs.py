"""Sums up one crop as the numbers that the meter reads."""

import math
from typing import NamedTuple

import numpy as np

from wsisr.measuring import edges
from wsisr.measuring.compression import earlier_jpeg
from wsisr.measuring.planes import Floats, cosines, planes_of, squares
from wsisr.measuring.softness import softness_of
from wsisr.records import Degradation, Pixels, jpeg_loss

SIDE = 128
"""Of the crops that are measured."""
WINDOW = 16
TEXTURED = 60.0
"""The power of a window's coarse cosines above which it shows tissue. White noise has its variance."""
SIGNS = 94

_FLOOR = 0.03
"""Under the power that rounding to 8 bits leaves."""
_TAPER = cosines(WINDOW) * np.sin(np.pi * (np.arange(WINDOW, dtype=np.float32) + 0.5) / WINDOW) * 2**0.5


def _bands(*limits: float, axes: bool = False) -> Floats:
    """Cosine × band: the means over rings of frequency, and with `axes` over the fine end of each axis."""
    down, across = np.mgrid[:WINDOW, :WINDOW].reshape(2, -1)
    rings = np.digitize(np.hypot(down, across), limits)
    members = [rings == ring + 1 for ring in range(len(limits))]
    members += [(down < 2) & (across > 9), (across < 2) & (down > 9)] * axes
    return (np.stack(members, 1) / np.sum(members, 1)).astype(np.float32)


_LUMA_BANDS = _bands(1, 2.5, 4, 5.5, 7, 9, 11, 13, 15, 17, axes=True)
_CHROMA_BANDS = _bands(1, 3, 5.5, 8, 11, 15)


class Signs(NamedTuple):
    values: Floats
    compression: Degradation
    """The worse of the container's and any that the pixels show."""
    softness: float
    evidence: float
    is_glass: bool
    grain: Floats
    """The σ of its flattest windows, in luma and in chroma. On glass that is the noise."""


def signs_of(crop: Pixels, container: Degradation) -> Signs:
    """`crop` is at most `SIDE` pixels on a side."""
    area = crop.shape[0] * crop.shape[1]
    if min(crop.shape[:2]) < WINDOW:
        crop = np.pad(
            crop, [(0, max(0, WINDOW - length)) for length in crop.shape[:2]] + [(0, 0)], "symmetric"
        )
    planes = planes_of(crop)
    found = earlier_jpeg(crop, planes)
    # A container knows its own loss exactly, so the pixels must show a clearly greater one.
    loss = found if jpeg_loss(found.quality) > 1.1 * jpeg_loss(container.quality) else container
    spectra, textured, grain = _spectra(planes)
    slopes = edges.edge_slopes(planes[0])
    evidence = math.sqrt(textured * area) / SIDE
    known = jpeg_loss(loss.quality), loss.quality < 100, loss.coding == "rgb", loss.coding == "subsampled"
    profiles = (np.delete(edges.profile(each), edges.REACH) for each in (slopes[:48], slopes))
    values = np.concatenate(
        [spectra, *profiles, _tails(crop, planes[0]), [*known, evidence]], dtype=np.float32
    )
    return Signs(
        values, loss, softness_of(planes[0]), evidence, textured < 0.05 and area > 4 * WINDOW**2, grain
    )


def _spectra(planes: Floats) -> tuple[Floats, float, Floats]:
    """The spectra's signs, the share of windows that show tissue, and the grain."""
    half = WINDOW // 2
    windows = np.concatenate([squares(planes, WINDOW), squares(planes[:, half:, half:], WINDOW)], 1)
    windows -= windows.mean(2, keepdims=True)
    amounts = (_TAPER @ windows.reshape(-1, WINDOW, WINDOW) @ _TAPER.T.copy()).reshape(windows.shape)
    power = amounts**2
    luma, chroma = (power[0, :, None] @ _LUMA_BANDS)[:, 0], (power[1] + power[2]) @ _CHROMA_BANDS / 2
    bands = np.concatenate([luma, chroma], 1) + _FLOOR
    logs = np.log(bands)
    flattest = np.argsort(logs[:, :4].sum(1), kind="stable")[: max(1, len(logs) // 4)]
    summaries = np.stack([np.log(bands.mean(0)), logs.mean(0), logs[flattest].mean(0)])
    # Neither axis is special.
    summaries[:, 10:12] = np.sort(summaries[:, 10:12])
    # Two stains span a plane of colours. What lies outside it is mostly noise.
    mixed = np.einsum("iwc,jwc->ijc", amounts, amounts).reshape(9, -1) @ _CHROMA_BANDS / len(luma)
    unstained = np.log(np.linalg.eigvalsh(mixed.T.reshape(-1, 3, 3))[:, :2] + _FLOOR)
    grain = np.sqrt([luma[flattest, 3:10].mean(), chroma[flattest, 1:].mean()])
    return np.append(summaries, unstained), float((luma[:, 0] > TEXTURED).mean()), grain


def _tails(crop: Pixels, luma: Floats) -> list[float]:
    """Sharpening throws single pixels past the tissue's own range, and often to the end of the scale."""
    middle = luma[1:-1, 1:-1]
    around = (luma[:-2, 1:-1] + luma[2:, 1:-1] + luma[1:-1, :-2] + luma[1:-1, 2:]) / 4
    peaks = middle - around
    spread = float(np.sqrt((peaks * peaks).mean())) + 0.1
    peaks /= spread
    raw, smooth = np.sort(middle.ravel()), np.sort(around.ravel())
    ends = len(raw) // 100 + 1
    return [
        float(np.abs(peaks).mean()),
        math.tanh((peaks * peaks * peaks).mean() / 2),
        math.tanh((raw[-ends:] - smooth[-ends:]).mean() / spread),
        math.tanh((smooth[:ends] - raw[:ends]).mean() / spread),
        math.tanh((raw[-ends:].mean() - raw[-10 * ends :].mean()) / spread / 4),
        math.tanh((raw[: 10 * ends].mean() - raw[:ends].mean()) / spread / 4),
        math.log(np.count_nonzero((crop == 0) | (crop == 255)) / crop.size + 1e-4),
    ]
