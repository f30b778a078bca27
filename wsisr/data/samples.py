"""Takes true images, or aligned real scans, from the files that `train` and `eval` are given."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from wsisr.batch.discovery import Found, discover
from wsisr.data.registration.cores import Core, find_cores
from wsisr.data.registration.ladders import Ladder, aligned_crops
from wsisr.errors import DataError, SlideError, WsisrError
from wsisr.records import Pixels, PixelSize
from wsisr.slides import open_slide
from wsisr.slides.tissue import TissueMap

SMALLEST_SIDE = 64
WHOLE_AREA = 1280 * 1280
"""An image up to this size is used whole. Tissue is sampled from larger ones."""

Notify = Callable[[str], None]


@dataclass(frozen=True)
class Sample:
    """One slide, image or core. It has `images` to degrade, or `ladders` of real scans."""

    index: int
    name: str
    fingerprints: frozenset[str]
    """Of the files that its pixels come from."""
    images: Sequence[Pixels] = ()
    ladders: Sequence[Ladder] = ()
    mpp: PixelSize | None = None

    @property
    def nbytes(self) -> int:
        rungs = (image for ladder in self.ladders for image in ladder.images.values())
        return sum(image.nbytes for image in (*self.images, *rungs))


class Samples:
    """The slides, images and cores under some paths. Whatever is left out is named to `notify`."""

    def __init__(self, paths: Sequence[Path], notify: Notify) -> None:
        paths = list({os.path.realpath(path): path for path in paths}.values())
        layouts = {path: find_cores(path) if path.is_dir() else None for path in paths}
        self._items: list[Core | Found] = [
            # Folders of scans often number their cores alike.
            replace(core, name=str(path / core.name)) if len(paths) > 1 else core
            for path, cores in layouts.items()
            for core in cores or ()
        ]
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

    def take(self, side: int, count: int, seed: int, shuffled: bool = False) -> Iterator[Sample]:
        """One sample at a time, with up to `count` crops of `side` px from a large one."""
        order = np.random.default_rng(seed).permutation(len(self)) if shuffled else range(len(self))
        problems: list[WsisrError] = []
        usable = False
        for index in map(int, order):
            item = self._items[index]
            if isinstance(item, Core):
                sample, found = _of_core(index, item, side, count, seed)
            else:
                sample, found = _of_file(index, item, side, count, seed)
            problems += found
            self.unreadable += [str(each.path) for each in found if isinstance(each, SlideError)]
            # Problems wait for the first usable sample, so that a useless folder gives one message.
            usable |= sample is not None
            while usable and problems:
                self._notify(f"left out: {problems.pop(0)}")
            if sample:
                yield sample
        if not usable:
            more = f" (and {len(problems) - 1} more)" if len(problems) > 1 else ""
            raise DataError(f"nothing usable: {problems[0]}{more}")


def _of_core(
    index: int, core: Core, side: int, count: int, seed: int
) -> tuple[Sample | None, list[WsisrError]]:
    ladders, problems = aligned_crops(core, side=side // 2, count=count, seed=seed)
    fingerprints = frozenset(fingerprint for ladder in ladders for fingerprint in ladder.fingerprints)
    return Sample(index, core.name, fingerprints, ladders=ladders) if ladders else None, problems


def _of_file(
    index: int, found: Found, side: int, count: int, seed: int
) -> tuple[Sample | None, list[WsisrError]]:
    path = found.path
    try:
        if found.error:
            raise SlideError(found.error)
        with open_slide(path) as slide:
            info = slide.info
            if min(info.size) < SMALLEST_SIDE:
                return None, [
                    DataError(
                        f"{path}: {info.size} is too small; each side must be {SMALLEST_SIDE} pixels or more"
                    )
                ]
            regions = (
                [slide.bounds]
                if info.size.area <= WHOLE_AREA
                else TissueMap.of(slide).sample(side, count, seed)
            )
            images = [slide.read(region) for region in regions]
    except SlideError as error:
        error.path = path
        return None, [error]
    return Sample(index, str(path), frozenset({info.fingerprint}), images=images, mpp=info.mpp), []
