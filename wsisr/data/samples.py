"""Takes true images, or aligned real scans, from the files that `train` and `eval` are given."""

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from wsisr.batch.discovery import NO_IMAGE, Found, discover
from wsisr.data.pairs import Pair, find_pairs
from wsisr.data.registration.cores import Core, find_cores
from wsisr.data.registration.ladders import Ladder, aligned_crops
from wsisr.errors import DataError, SlideError, WsisrError
from wsisr.geometry import Region
from wsisr.measuring.planes import squares
from wsisr.measuring.sample import CONTRAST
from wsisr.records import SCALES, Pixels, PixelSize
from wsisr.slides import Slide, open_slide
from wsisr.slides.tissue import TissueMap

SMALLEST_SIDE = 64
WHOLE_AREA = 1280 * 1280
"""An image up to this size is used whole. Tissue is sampled from larger ones."""
LEAST_DETAIL = 0.1
"""The share of an image that must not be flat. The palest tissue that the shipped models know has 0.16."""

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
    scale: int | None = None
    """That of an aligned pair."""

    def has_scale(self, scale: int, own: bool = False) -> bool:
        """With `own`, only if it is the one that this is scored at by default."""
        if own and scale != (self.scale or SCALES[0]):
            return False
        return not self.ladders or any(scale in ladder.images for ladder in self.ladders)

    @property
    def nbytes(self) -> int:
        return sum(image.nbytes for image in self._all_images)

    @cached_property
    def digest(self) -> str:
        """Of its pixels, whatever file they came from."""
        digest = hashlib.sha256()
        for image in self._all_images:
            digest.update(np.ascontiguousarray(image))
        return digest.hexdigest()

    @property
    def _all_images(self) -> list[Pixels]:
        return [*self.images, *(image for ladder in self.ladders for image in ladder.images.values())]


class Samples:
    """The slides, images and cores under some paths. Whatever is left out is named to `notify`."""

    def __init__(self, paths: Sequence[Path], notify: Notify) -> None:
        paths = list({os.path.realpath(path): path for path in paths}.values())
        pairs = {path: find_pairs(path) if path.is_dir() else [] for path in paths}
        layouts = {path: find_cores(path) if path.is_dir() else None for path in paths if not pairs[path]}
        self._items: list[Core | Pair | Found] = [
            # Folders of scans often number their cores alike.
            replace(core, name=str(path / core.name)) if len(paths) > 1 else core
            for path, cores in layouts.items()
            for core in cores or ()
        ]
        found_pairs = list({pair.low.resolve(): pair for found in pairs.values() for pair in found}.values())
        for found in discover([path for path, cores in layouts.items() if cores is None]):
            if found.error and found.path in paths:
                raise DataError(found.error)
            if not found.passed_over:
                self._items.append(found)
            elif found.passed_over != NO_IMAGE:
                notify(f"passed over {found.path}: {found.passed_over}")
        scans = {scan.path for core in self._items if isinstance(core, Core) for scan in core.scans}
        scans |= {end for pair in found_pairs for end in (pair.low, pair.high) if end}
        for found in discover([path for path in paths if pairs[path] or layouts[path] is not None]):
            if not found.passed_over and found.path not in scans:
                notify(f"left out: {found.path} is not one of the real scans beside it")
        self.scales = sorted(
            {pair.scale for pair in found_pairs if pair.scale} | set(SCALES[: bool(self._items)])
        )
        """Those to score by default."""
        self._items += found_pairs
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
        usable, seen = False, dict[str, str]()
        for index in map(int, order):
            item = self._items[index]
            if isinstance(item, Core):
                sample, found = _of_core(index, item, side, count, seed)
            elif isinstance(item, Pair):
                sample, found = _of_pair(index, item, side, count, seed)
            else:
                sample, found = _of_file(index, item, side, count, seed)
            if sample and (why := _unfit(sample := _without_blanks(sample), seen)):
                sample, found = None, [*found, DataError(why)]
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


def _without_blanks(sample: Sample) -> Sample:
    """Any method is all but perfect on bare glass, so one such image would outweigh many of tissue."""
    images = [image for image in sample.images if _has_detail(image)]
    return replace(sample, images=images, ladders=[x for x in sample.ladders if _has_detail(x.images[1])])


def _has_detail(image: Pixels) -> bool:
    """By the contrast between the quarters of each 16 px square. A speck or one edge is not enough."""
    half = min(16, *image.shape[:2]) // 2
    cells = squares(image[..., 1].astype(np.float32), 2 * half).reshape(-1, 2, half, 2, half)
    return bool(np.mean(np.ptp(cells.mean((2, 4)), (1, 2)) > CONTRAST) >= LEAST_DETAIL)


def _unfit(sample: Sample, seen: dict[str, str]) -> str | None:
    """Why it is left out, if it is. `seen` gathers the names of those that count, by their digests."""
    if not sample.nbytes:
        return f"{sample.name} is blank"
    first = seen.setdefault(sample.digest, sample.name)
    return None if first == sample.name else f"{sample.name} has the same pixels as {first}"


def _of_core(
    index: int, core: Core, side: int, count: int, seed: int
) -> tuple[Sample | None, list[WsisrError]]:
    if len(core.scans) == 1 and (damage := _damage(core.scans[0].path)):
        return None, damage
    ladders, problems = aligned_crops(core, side=side // 2, count=count, seed=seed)
    fingerprints = frozenset(fingerprint for ladder in ladders for fingerprint in ladder.fingerprints)
    return Sample(index, core.name, fingerprints, ladders=ladders) if ladders else None, problems


def _of_pair(
    index: int, pair: Pair, side: int, count: int, seed: int
) -> tuple[Sample | None, list[WsisrError]]:
    if pair.high is None and (damage := _damage(pair.low)):
        return None, damage
    try:
        ladders = pair.ladders(lambda slide: _regions(slide, side // 2, count, seed))
    except WsisrError as error:
        return None, [error]
    return Sample(index, str(pair.low), ladders[0].fingerprints, ladders=ladders, scale=pair.scale), []


def _damage(path: Path) -> list[WsisrError]:
    """Of a scan that is left out anyway, for want of a partner."""
    try:
        open_slide(path).close()
    except SlideError as error:
        return [error]
    return []


def _regions(slide: Slide, side: int, count: int, seed: int) -> list[Region]:
    small = slide.info.size.area <= WHOLE_AREA
    return [slide.bounds] if small else TissueMap.of(slide).sample(side, count, seed)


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
            images = [slide.read(region) for region in _regions(slide, side, count, seed)]
    except SlideError as error:
        error.path = path
        return None, [error]
    return Sample(index, str(path), frozenset({info.fingerprint}), images=images, mpp=info.mpp), []
