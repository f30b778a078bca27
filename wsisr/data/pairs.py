"""Recognises pairs of real scans that are aligned already: `low/NAME.png` and `high/NAME.png`."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from wsisr.data.images import resized
from wsisr.data.registration.cores import named_slides
from wsisr.data.registration.ladders import Ladder
from wsisr.errors import DataError, SlideError
from wsisr.geometry import Region
from wsisr.records import SCALES
from wsisr.slides import Slide, open_slide
from wsisr.slides.failures import slide_error

SMALLEST_SIDE = 64
"""Of the finer scan."""


class Pair(NamedTuple):
    low: Path
    high: Path | None
    """None if `low` has no partner, in which case `low` may lie in either folder."""
    scale: int | None
    """None unless the finer scan is 2, 4 or 8 times as large."""

    def ladders(self, choose: Callable[[Slide], list[Region]]) -> list[Ladder]:
        """On the regions of the coarser scan that `choose` gives."""
        if self.high is None:
            raise DataError(f"{self.low} has no partner of the same name")
        path = self.low
        try:
            with open_slide(path) as low, open_slide(path := self.high) as high:
                return self._ladders(low, high, choose)
        except SlideError as error:
            error.path = path
            raise

    def _ladders(self, low: Slide, high: Slide, choose: Callable[[Slide], list[Region]]) -> list[Ladder]:
        scale, size = self.scale, high.info.size
        if scale is None:
            raise DataError(f"{high.path}: {size} is not 2, 4 or 8 times the {low.info.size} of {low.path}")
        if min(size) < SMALLEST_SIDE:
            raise DataError(
                f"{high.path}: {size} is too small; each side must be {SMALLEST_SIDE} pixels or more"
            )
        fingerprints, ladders = frozenset({low.info.fingerprint, high.info.fingerprint}), []
        for region in choose(low):
            fine = high.read(region.scaled(scale))
            images = {1: low.read(region)} | {f: resized(fine, f / scale) for f in SCALES if f <= scale}
            ladders.append(
                Ladder(images, frozenset({1, scale}), low.info.degradation, low.info.mpp, fingerprints)
            )
        return ladders


def find_pairs(folder: Path) -> list[Pair]:
    """In `folder`, or in each folder just within it."""
    try:
        return _pairs(folder) or [pair for inner in _folders(folder).values() for pair in _pairs(inner)]
    except OSError as error:
        raise slide_error(Path(error.filename or folder), error) from error


def _pairs(folder: Path) -> list[Pair]:
    inner = _folders(folder)
    if not {"low", "high"} <= inner.keys():
        return []
    lows, highs = (
        {key: path for key, (_, path) in named_slides(inner[end]).items()} for end in ("low", "high")
    )
    pairs = [Pair(low, highs.get(key), _scale(low, highs.get(key))) for key, low in sorted(lows.items())]
    pairs += [Pair(high, None, None) for key, high in sorted(highs.items()) if key not in lows]
    # Otherwise the names may well mean something else, such as a tumour's grade.
    return pairs if any(pair.scale for pair in pairs) else []


def _folders(folder: Path) -> dict[str, Path]:
    return {path.name.casefold(): path for path in sorted(folder.iterdir()) if path.is_dir()}


def _scale(low: Path, high: Path | None) -> int | None:
    with suppress(SlideError):  # Reading the pair reports it.
        if high:
            with open_slide(low) as coarse, open_slide(high) as fine:
                return next((s for s in SCALES if coarse.bounds.scaled(s) == fine.bounds), None)
    return None
