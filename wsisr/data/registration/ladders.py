"""Cuts exactly aligned tiles from real scans of one core at several resolutions."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import dataclass, replace

from numpy.linalg import inv

from wsisr.data.registration.alignment import Pair, Placed, Scan, align
from wsisr.data.registration.cores import Core, find_cores
from wsisr.data.registration.refinement import MIN_SIDE
from wsisr.data.registration.warping import footprint, size_of
from wsisr.errors import DataError, SlideError
from wsisr.geometry import Region
from wsisr.records import Degradation, Pixels, PixelSize
from wsisr.slides import Slide, open_slide
from wsisr.slides.tissue import sample_tissue

__all__ = ["Core", "Ladder", "aligned_tiles", "find_cores"]

_FACTORS = (2, 4, 8)
_TRIES = 2
"""Places tried for each tile that is wanted."""


@dataclass(frozen=True)
class Ladder:
    """One square of tissue at each doubling of resolution."""

    images: dict[int, Pixels]
    """By factor. 1 is a scan's own pixels; the others come from finer scans, in its colours."""
    real: frozenset[int]
    """The factors, 1 among them, with a scan of about that resolution. The rest shrink the next finer one."""
    degradation: Degradation
    mpp: PixelSize | None
    """With `degradation`, of factor 1."""


def aligned_tiles(core: Core, *, side: int, count: int, seed: int) -> tuple[list[Ladder], list[str]]:
    """Up to `count` ladders on each scan but the finest, and a line for each scan or pair that is dropped."""
    if len(core.scans) == 1:
        return [], [f"{core.scans[0].path}: there is no scan of {core.name} at another magnification"]
    ladders: list[Ladder] = []
    dropped: list[str] = []
    with ExitStack() as stack:
        scans = []
        for magnification, path in core.scans:
            try:
                scans.append(Scan(stack.enter_context(open_slide(path)), magnification))
            except SlideError as error:
                dropped.append(str(error))
        for index, coarse in enumerate(scans):
            if pairs := _pairs(coarse, scans[index + 1 :], dropped):
                ladders += _ladders(pairs, side, count, seed, dropped)
    return ladders, dropped


def _reason(coarse: Scan, fine: Scan, why: object) -> str:
    return f"{coarse.slide.path} and {fine.slide.path}: {why}"


def _shared(pairs: list[Pair]) -> Region:
    region = pairs[0].overlap
    for pair in pairs[1:]:
        region = region.clipped(pair.overlap)
    return region


def _pairs(coarse: Scan, finer: list[Scan], dropped: list[str]) -> list[Pair]:
    """Those that align and share a field, up to the first that reaches the largest factor."""
    pairs: list[Pair] = []
    for fine in finer:
        try:
            pair = align(coarse, fine)
            if min(_shared([*pairs, pair]).size) < MIN_SIDE:
                raise DataError("they share too little of the field that the other scans cover")
        except DataError as error:
            dropped.append(_reason(coarse, fine, error))
            continue
        pairs.append(pair)
        if pair.factor >= _FACTORS[-1]:
            break
    return pairs


def _ladders(pairs: list[Pair], side: int, count: int, seed: int, dropped: list[str]) -> list[Ladder]:
    coarse, field = pairs[0].coarse, _shared(pairs)
    side = min(side, *field.size)
    # More tiles than cover the field would only repeat it.
    count = min(count, field.size.reduced(side).area)
    ladders: list[Ladder] = []
    failures = {pair.fine: "no tile of their tissue aligns" for pair in pairs}
    for tile in dict.fromkeys(sample_tissue(_Field(coarse, field), side, _TRIES * count, seed)):
        tile = tile.moved(field.x, field.y)
        placed: dict[int, Placed] = {}
        for pair in pairs:
            try:
                if found := pair.place(tile):
                    placed[pair.factor] = found
                    failures.pop(pair.fine, None)
            except SlideError as error:
                if pair.fine in failures:
                    failures[pair.fine] = str(error)
        if placed:
            ladders.append(_ladder(coarse.slide, tile, placed))
        if len(ladders) == count:
            break
    dropped += [_reason(coarse, fine, why) for fine, why in failures.items()]
    return ladders


def _ladder(slide: Slide, tile: Region, placed: dict[int, Placed]) -> Ladder:
    images = {1: slide.read(tile)}
    for factor in _FACTORS:
        if fine_enough := [each for each in placed if each >= factor]:
            images[factor] = placed[min(fine_enough)].at(factor)
    return Ladder(images, frozenset({1, *placed} & set(images)), slide.info.degradation, slide.info.mpp)


class _Field(Slide):
    """A part of a scan, to sample tissue from without reading its overview again."""

    def __init__(self, scan: Scan, region: Region) -> None:
        self._scan, self._region = scan, region
        self.path, self.info = scan.slide.path, replace(scan.slide.info, size=region.size)

    def read(self, region: Region) -> Pixels:
        return self._scan.slide.read(region.moved(self._region.x, self._region.y))

    def overview(self, longest: int) -> Pixels:
        whole = Region.of(size_of(self._scan.overview))
        part = footprint(inv(self._scan.from_overview), self._region).clipped(whole)
        return self._scan.overview[part.within(whole)]
