"""Takes true images, or aligned real scans, from the files that `train` and `eval` are given."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from wsisr.errors import DataError, WsisrError
from wsisr.pairs.scans import Ladder, aligned_tiles, find_cores
from wsisr.pipeline.discovery import discover
from wsisr.records import Pixels, PixelSize
from wsisr.slides import open_slide
from wsisr.slides.tissue import sample_tissue

SMALLEST_SIDE = 64
WHOLE_AREA = 1280 * 1280
"""An image up to this size is used whole. Tissue is sampled from larger ones."""

Notify = Callable[[str], None]


@dataclass(frozen=True)
class Source:
    """One slide, image or core. It has `images` to degrade, or `ladders` of real scans."""

    name: str
    images: Sequence[Pixels] = ()
    ladders: Sequence[Ladder] = ()
    mpp: PixelSize | None = None


def gather(
    paths: Sequence[Path], *, side: int, count: Callable[[int], int], seed: int, notify: Notify
) -> list[Source]:
    """Samples tiles of `side` px, `count(number of sources)` from each. What is left out is named to `notify`."""
    layouts = {path: find_cores(path) if path.is_dir() else None for path in paths}
    cores = [core for found in layouts.values() for core in found or ()]
    files = list(discover(path for path, found in layouts.items() if found is None))
    files = [found for found in files if not found.passed_over]
    each = count(max(1, len(cores) + len(files)))
    sources, problems = [], []
    for core in cores:
        ladders, dropped = aligned_tiles(core, side=side // 2, count=each, seed=seed)
        problems += dropped
        if ladders:
            sources.append(Source(core.name, ladders=ladders))
    for found in files:
        try:
            if found.error:
                raise DataError(found.error)
            sources.append(_sampled(found.path, side, each, seed))
        except WsisrError as error:
            problems.append(str(error))
    if not sources:
        place = ", ".join(map(str, paths))
        more = f" (and {len(problems) - 1} more)" if len(problems) > 1 else ""
        raise DataError(f"nothing usable: {problems[0]}{more}" if problems else f"{place} holds no images")
    for problem in problems:
        notify(f"left out: {problem}")
    return sources


def _sampled(path: Path, side: int, count: int, seed: int) -> Source:
    with open_slide(path) as slide:
        size = slide.info.size
        if min(size) < SMALLEST_SIDE:
            raise DataError(f"{path}: {size} is too small; each side must be {SMALLEST_SIDE} pixels or more")
        whole = size.area <= WHOLE_AREA
        regions = [slide.bounds] if whole else sample_tissue(slide, side, count, seed)
        return Source(str(path), images=[slide.read(region) for region in regions], mpp=slide.info.mpp)
