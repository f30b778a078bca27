"""Settles from a few pieces of a slide what its header does not tell, or tells wrongly."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice

import numpy as np

from wsisr.errors import CorruptTileError
from wsisr.geometry import Region, Size
from wsisr.records import Pixels
from wsisr.slides.base import Slide

PROBES = 48
SIDE = 128
FOCUS_PROBES = 12
_COLOUR_PROBES = 8
_BLACK = 3
_DEPTHS = (8, 10, 12, 14, 16)
_HOT_SHARE = 1e-4
"""Of samples, which may be stuck or stray."""
_OVERSHOOT, _OUTSIDE_SHARE = 0.06, 0.1
"""Lossy compression can take a few pixels a little past the range of RGB."""
_CHROMA_COVARIANCE = 0.1
"""Over the luma's variance. In fields of tissue it is under 0.06, and over 0.16 if they are really RGB."""


def spread(size: Size, cell: Size) -> list[Region]:
    """Cells of a grid, evenly over the image."""
    across, down = -(-size.width // cell.width), -(-size.height // cell.height)
    places: Collection[int] = range(across * down)
    if len(places) > PROBES:
        places = {
            int(i * 0.618034 % 1 * across) + int((i + 0.5) / PROBES * down) * across for i in range(PROBES)
        }
    cells = (Region(at % across * cell.width, at // across * cell.height, *cell) for at in sorted(places))
    return [each.clipped(Region.of(size)) for each in cells]


def samples(size: Size, cell: Size, decode: Callable[[Region], np.ndarray | None]) -> Iterator[np.ndarray]:
    for place in spread(size, cell):
        with suppress(Exception):  # A corrupt tile matters only if it is asked for.
            if (found := decode(place)) is not None:
                yield found[: place.height, : place.width]


def depth_of(pieces: Iterable[np.ndarray], claimed: int | None = None) -> int:
    """The bits that 16-bit samples really use. Files claim both too many and too few."""
    counts = np.zeros(1 << 16, np.int64)
    for piece in pieces:
        counts += np.bincount(piece[:: 1 + len(piece) // 1024].ravel(), minlength=len(counts))
    below = counts[:-1].cumsum()  # The greatest value pads unscanned areas at any depth.
    brightest = int(np.searchsorted(below, (1 - _HOT_SHARE) * below[-1]))
    if claimed and 8 <= claimed < 16 and brightest < 1 << claimed:
        return claimed
    return next(bits for bits in _DEPTHS if brightest < 1 << bits) if brightest else 16


def is_ycbcr(pieces: Iterable[np.ndarray]) -> bool:
    """RGB that is read as YCbCr gives colours that do not exist, or chromas that move together."""
    thinned = [
        piece[:: 1 + len(piece) // 64, :: 1 + piece.shape[1] // 64, :3].reshape(-1, 3)
        / np.iinfo(piece.dtype).max
        for piece in islice(pieces, _COLOUR_PROBES)
    ]
    if not thinned:
        return False
    luma, blue, red = np.concatenate(thinned).T - 0.5
    rgb = np.stack([luma + 1.402 * red, luma - 0.344 * blue - 0.714 * red, luma + 1.772 * blue])
    together = np.mean((blue - blue.mean()) * red) > _CHROMA_COVARIANCE * max(luma.var(), 255**-2)
    return bool(not together and np.mean(abs(rgb).max(0) > 0.5 + _OVERSHOOT) < _OUTSIDE_SHARE)


def is_brightfield(slide: Slide) -> bool:
    """Light passes through most of a stained slide in every channel. Black may be what was not scanned."""
    pixels = np.concatenate(
        [crop.reshape(-1, 3) for _, crop in _crops(slide)] or [np.zeros((1, 3), np.uint8)]
    )
    lit = pixels[pixels.max(1) > _BLACK]
    if len(lit) <= len(pixels) / 10:
        return False
    dim, typical = np.percentile(lit.mean(1), [10, 50])
    return bool(typical >= 120 and min(dim, np.median(lit.min(1))) >= 40)


def sharpest(count: int, opened: Callable[[int], Slide]) -> int:
    """Of `count` focal planes, from 0. All are judged in the same places, those with the most contrast."""
    with opened(count // 2) as middle:
        contrasts = {place: crop.std((0, 1)).sum() for place, crop in _crops(middle)}
    places = sorted(contrasts, key=lambda place: -contrasts[place])[:FOCUS_PROBES]

    def sharpness(plane: int) -> float:
        with opened(plane) as slide:
            return sum(_slope_energy(crop) for _, crop in _crops(slide, places))

    return max(range(count), key=sharpness)


def _crops(slide: Slide, places: Iterable[Region] | None = None) -> Iterator[tuple[Region, Pixels]]:
    for place in spread(slide.info.size, Size(SIDE, SIDE)) if places is None else places:
        with suppress(CorruptTileError):  # It matters only if it is asked for.
            yield place, slide.read(place)


def _slope_energy(crop: Pixels) -> float:
    """Between sums of four pixels, so that noise does not pass for detail."""
    grey = crop.sum(2, np.float64)
    sums = grey[1:, 1:] + grey[:-1, 1:] + grey[1:, :-1] + grey[:-1, :-1]
    return float(((sums[2:] - sums[:-2]) ** 2).sum() + ((sums[:, 2:] - sums[:, :-2]) ** 2).sum())
