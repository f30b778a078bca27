"""Takes true images, or aligned real scans, from the files that `train` and `eval` are given."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wsisr.batch.discovery import Found, discover
from wsisr.data.registration.ladders import Core, Ladder, aligned_tiles, find_cores
from wsisr.errors import DataError, SlideError, WsisrError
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

    index: int
    name: str
    images: Sequence[Pixels] = ()
    ladders: Sequence[Ladder] = ()
    mpp: PixelSize | None = None

    @property
    def nbytes(self) -> int:
        rungs = (image for ladder in self.ladders for image in ladder.images.values())
        return sum(image.nbytes for image in (*self.images, *rungs))


class Sources:
    """The slides, images and cores under some paths. Whatever is left out is named to `notify`."""

    def __init__(self, paths: Sequence[Path], notify: Notify) -> None:
        layouts = {path: find_cores(path) if path.is_dir() else None for path in paths}
        self._items: list[Core | Found] = [core for cores in layouts.values() for core in cores or ()]
        seen = set()
        for found in discover(path for path, cores in layouts.items() if cores is None):
            if found.error and found.path in paths:
                raise DataError(found.error)
            if (real := found.path.resolve()) in seen:  # A link would count one image twice.
                continue
            if not found.passed_over:
                seen.add(real)
                self._items.append(found)
            elif found.passed_over != "not an image":
                notify(f"passed over {found.path}: {found.passed_over}")
        self._notify = notify
        self.unreadable: list[str] = []
        if not self._items:
            raise DataError(f"{', '.join(map(str, paths))} holds no images")

    def __len__(self) -> int:
        return len(self._items)

    def sample(self, side: int, count: int, seed: int, shuffled: bool = False) -> Iterator[Source]:
        """One source at a time, with up to `count` tiles of `side` px from a large one."""
        order = np.random.default_rng(seed).permutation(len(self)) if shuffled else range(len(self))
        problems: list[str] = []
        usable = False
        for index in map(int, order):
            item, source = self._items[index], None
            if isinstance(item, Core):
                ladders, dropped = aligned_tiles(item, side=side // 2, count=count, seed=seed)
                problems += dropped
                source = Source(index, item.name, ladders=ladders) if ladders else None
            else:
                try:
                    source = _sampled(index, item, side, count, seed)
                except WsisrError as error:
                    problems.append(str(error))
                    if isinstance(error, SlideError):
                        self.unreadable.append(str(item.path))
            # Problems wait for the first usable source, so that a useless folder gives one message.
            usable |= source is not None
            while usable and problems:
                self._notify(f"left out: {problems.pop(0)}")
            if source:
                yield source
        if not usable:
            more = f" (and {len(problems) - 1} more)" if len(problems) > 1 else ""
            raise DataError(f"nothing usable: {problems[0]}{more}")


def _sampled(index: int, found: Found, side: int, count: int, seed: int) -> Source:
    if found.error:
        raise SlideError(found.error)
    path = found.path
    with open_slide(path) as slide:
        size = slide.info.size
        if min(size) < SMALLEST_SIDE:
            raise DataError(f"{path}: {size} is too small; each side must be {SMALLEST_SIDE} pixels or more")
        whole = size.area <= WHOLE_AREA
        regions = [slide.bounds] if whole else sample_tissue(slide, side, count, seed)
        return Source(index, str(path), images=[slide.read(region) for region in regions], mpp=slide.info.mpp)
