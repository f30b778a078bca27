"""`wsisr.UpscaledPatches`: a torch dataset of upscaled patches."""

import operator
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from torch.utils.data import Dataset, get_worker_info

from wsisr.caching import Cache
from wsisr.errors import UsageError
from wsisr.geometry import Region
from wsisr.models.checkpoint import read_checkpoint
from wsisr.on_demand.places import LARGEST_PATCH, given_corners, grid_corners
from wsisr.on_demand.pyramid import Pyramid, tile_cache
from wsisr.options import converted, whole
from wsisr.records import Measures, Pixels
from wsisr.resources import allotted_cpus
from wsisr.slides import open_slide
from wsisr.slides.regions import WHITE
from wsisr.upscaled.options import PixelOptions
from wsisr.upscaled.slide import UpscaledSlide

OPEN_SLIDES = 4
AHEAD = 2
"""Patches under way for each thread."""


class UpscaledPatch(NamedTuple):
    pixels: Any
    """Height × width × RGB in uint8, or what `transform` made of that."""
    slide: str
    """Its path, as it was given."""
    place: Region
    """In the upscaled slide's pixels."""


class UpscaledPatches(Dataset[UpscaledPatch]):
    """Squares of `size` upscaled pixels, slide by slide. They are computed as they are read.

    They lie on a grid of `stride`, wherever at least the share `tissue` of one is tissue, or else at the top
    left corners that `coordinates` gives: x and y for one slide, and a list of such for a list of slides.
    """

    def __init__(
        self,
        slides: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
        size: int = 256,
        stride: int | None = None,
        *,
        tissue: float = 0.1,
        coordinates: ArrayLike | Sequence[ArrayLike] | None = None,
        transform: Callable[[Pixels], Any] | None = None,
        model: str | Path = PixelOptions.model,
        scale: int | None = None,
        target_mpp: float | None = None,
        region: tuple[int, int, int, int] | None = None,
        blur: float | None = None,
        mpp: float | None = None,
        scan: int | None = None,
        plane: int | None = None,
        patches: int | None = None,
        threshold: float = PixelOptions.threshold,
        srgb: bool = False,
        fill_corrupt: bool = False,
        force: bool = False,
        device: str = PixelOptions.device,
        precision: str = PixelOptions.precision,
    ) -> None:
        self._options = PixelOptions.among(locals())
        self.size, self.transform = converted("size", size, whole, "a whole number"), transform
        step = self.size if stride is None else converted("stride", stride, whole, "a whole number")
        if not (1 <= self.size <= LARGEST_PATCH and step >= 1):
            raise UsageError(f"size must be 1 to {LARGEST_PATCH} and stride 1 or more, not {size} and {step}")
        if not 0 <= (share := converted("tissue", tissue, float, "a number")) <= 1:
            raise UsageError(f"tissue must be a share from 0 to 1, not {tissue}")
        if coordinates is not None and stride is not None:
            raise UsageError("give coordinates or a stride, not both")
        self.slides, given = _paired(slides, coordinates)
        self._checkpoint = read_checkpoint(self._options.model)
        self._open: Cache[int, Pyramid] = Cache(OPEN_SLIDES)
        self._tiles = tile_cache(self._checkpoint.card.settings.tile_output_px)
        self._measures: dict[int, Measures | None] = {}
        """Shuffled patches open their slides again and again."""
        self._reopen, self._corners = [], []
        for path, listed in zip(self.slides, given, strict=True):
            with open_slide(path, scan=self._options.scan, plane=self._options.plane) as source:
                slide = UpscaledSlide(source, self._checkpoint, self._options)
                self._reopen.append(source.reopen)
                self._corners.append(
                    grid_corners(slide, self.size, step, share)
                    if coordinates is None
                    else given_corners(slide, self.size, listed)
                )
        self._ends = np.cumsum([len(corners) for corners in self._corners])

    def __len__(self) -> int:
        return int(self._ends[-1])

    def __getitem__(self, index: int) -> UpscaledPatch:
        return self._begin(index)()

    def __getitems__(self, indices: Sequence[int]) -> list[UpscaledPatch]:
        """What a `DataLoader` asks for a batch."""
        return list(self._in_turn(indices))

    def __iter__(self) -> Iterator[UpscaledPatch]:
        return self._in_turn(range(len(self)))

    def _in_turn(self, indices: Iterable[int]) -> Iterator[UpscaledPatch]:
        """On every core, unless a `DataLoader` has shared those out among its workers."""
        most = 1 if get_worker_info() else AHEAD * allotted_cpus()
        under_way: deque[Callable[[], UpscaledPatch]] = deque()
        for index in indices:
            under_way.append(self._begin(index))
            if len(under_way) >= most:
                yield under_way.popleft()()
        while under_way:
            yield under_way.popleft()()

    def _begin(self, index: int) -> Callable[[], UpscaledPatch]:
        if not -len(self) <= (index := operator.index(index)) < len(self):
            raise IndexError(f"there is no patch {index} among {len(self)}")
        number = int(self._ends.searchsorted(index % len(self), "right"))
        x, y = self._corners[number][index % len(self) - self._ends[number]].tolist()
        pyramid, place = self._open.get(number, self._opened), Region(x, y, self.size, self.size)
        inside = place.clipped(pyramid.slide.bounds)
        awaited = pyramid.begin(inside)

        def patch() -> UpscaledPatch:
            pixels = awaited()
            if inside != place:
                pixels, shown = np.full((self.size, self.size, 3), WHITE, np.uint8), pixels
                pixels[inside.within(place)] = shown
            return UpscaledPatch(
                self.transform(pixels) if self.transform else pixels, self.slides[number], place
            )

        return patch

    def _opened(self, number: int) -> Pyramid:
        slide = UpscaledSlide(self._reopen[number](), self._checkpoint, self._options)
        self._measures[number] = slide.measure(self._measures.get(number)).measures
        return Pyramid(slide, self._tiles)


def _paired(slides: Any, coordinates: Any) -> tuple[list[str], list[Any]]:
    """The slides' names, and the coordinates of each."""
    if isinstance(slides, str | os.PathLike):
        return [os.fspath(slides)], [coordinates]
    names = converted(
        "slides", slides, lambda paths: list(map(os.fspath, paths)), "a path or a list of paths"
    )
    if not names:
        raise UsageError("no slides were given")
    given = [None] * len(names) if coordinates is None else list(coordinates)
    if len(given) != len(names):
        raise UsageError(
            f"there are {len(names)} slides, so coordinates must hold {len(names)} lists, not {len(given)}"
        )
    return names, given
