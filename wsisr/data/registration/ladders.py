"""Cuts exactly aligned crops from real scans of one core at several resolutions."""

from contextlib import ExitStack
from dataclasses import dataclass

from wsisr.data.registration.alignment import Pair, Placed, Scan, align
from wsisr.data.registration.cores import Core
from wsisr.data.registration.refinement import MIN_SIDE
from wsisr.errors import DataError, SlideError, WsisrError
from wsisr.geometry import Region
from wsisr.records import Degradation, Pixels, PixelSize
from wsisr.slides import Slide, open_slide
from wsisr.slides.tissue import TissueMap

_FACTORS = (2, 4, 8)
_TRIES = 2
"""Places tried for each crop that is wanted."""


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
    fingerprints: frozenset[str]
    """Of the scans that it comes from."""


def aligned_crops(core: Core, *, side: int, count: int, seed: int) -> tuple[list[Ladder], list[WsisrError]]:
    """Up to `count` ladders on each scan but the finest, and why each scan or pair that is dropped was.

    A scan that cannot be read gives a `SlideError`.
    """
    if len(core.scans) == 1:
        return [], [
            DataError(f"{core.scans[0].path}: there is no scan of {core.name} at another magnification")
        ]
    ladders: list[Ladder] = []
    dropped: list[WsisrError] = []
    with ExitStack() as stack:
        scans = []
        for _, path in core.scans:
            try:
                scans.append(Scan(stack.enter_context(open_slide(path))))
            except SlideError as error:
                dropped.append(error)
        for index, coarse in enumerate(scans):
            if pairs := _pairs(coarse, scans[index + 1 :], dropped):
                ladders += _ladders(pairs, side, count, seed, dropped)
    return ladders, list({str(error): error for error in dropped}.values())


def _reason(coarse: Scan, fine: Scan, why: object) -> WsisrError:
    """Damage is the likeliest cause, where there is any."""
    return coarse.damage or fine.damage or DataError(f"{coarse.slide.path} and {fine.slide.path}: {why}")


def _shared(pairs: list[Pair]) -> Region:
    region = pairs[0].overlap
    for pair in pairs[1:]:
        region = region.clipped(pair.overlap)
    return region


def _pairs(coarse: Scan, finer: list[Scan], dropped: list[WsisrError]) -> list[Pair]:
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


def _ladders(pairs: list[Pair], side: int, count: int, seed: int, dropped: list[WsisrError]) -> list[Ladder]:
    coarse, field = pairs[0].coarse, _shared(pairs)
    side = min(side, *field.size)
    # More crops than cover the field would only repeat it.
    count = min(count, field.size.reduced(side).area)
    ladders: list[Ladder] = []
    failures = {pair.fine: _reason(coarse, pair.fine, "no crop of their tissue aligns") for pair in pairs}
    for crop in dict.fromkeys(
        TissueMap(coarse.overview_of(field), field.size).sample(side, _TRIES * count, seed)
    ):
        crop = crop.moved(field.x, field.y)
        placed: dict[int, tuple[Scan, Placed]] = {}
        for pair in pairs:
            try:
                if found := pair.place(crop):
                    placed[pair.factor] = pair.fine, found
                    failures.pop(pair.fine, None)
            except SlideError as error:
                if pair.fine in failures:
                    failures[pair.fine] = error
        if placed:
            ladders.append(_ladder(coarse.slide, crop, placed))
        if len(ladders) == count:
            break
    dropped += failures.values()
    return ladders


def _ladder(slide: Slide, crop: Region, placed: dict[int, tuple[Scan, Placed]]) -> Ladder:
    images, info = {1: slide.read(crop)}, slide.info
    for factor in _FACTORS:
        if fine_enough := [each for each in placed if each >= factor]:
            images[factor] = placed[min(fine_enough)][1].at(factor)
    fingerprints = frozenset(
        {info.fingerprint, *(scan.slide.info.fingerprint for scan, _ in placed.values())}
    )
    return Ladder(images, frozenset({1, *placed} & set(images)), info.degradation, info.mpp, fingerprints)
