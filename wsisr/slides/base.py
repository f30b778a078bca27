"""What a slide is, whether it is read from a file or computed from another slide."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple, Self

from wsisr.errors import SlideError, UsageError, naming
from wsisr.geometry import Region, Size
from wsisr.provenance import Provenance
from wsisr.records import Degradation, Pixels, PixelSize, TileRecord
from wsisr.slides.digests import Listing, digest_of
from wsisr.slides.files import FileStamps
from wsisr.slides.levels import Level, shrunk
from wsisr.slides.regions import filled, mirrored


@dataclass(frozen=True)
class SlideInfo:
    """All that wsisr takes from a file besides its pixels. Nothing here can identify a patient."""

    format: str
    size: Size
    """Of level 0, cropped to the scanned bounds."""
    fingerprint: str
    source_chunk: Size
    """The unit in which the slide is decoded or computed; reads aligned to it waste nothing."""
    mpp: PixelSize | None = None
    objective_power: float | None = None
    degradation: Degradation = field(default_factory=Degradation)
    """The file's compression loss. Its blur is 0: no file records that."""
    offset: tuple[int, int] = (0, 0)
    """Where the scanned bounds lie on the scanner's canvas."""
    plane: int | None = None
    """Which of several focal planes it is, from 1."""
    orientation: int | None = None
    """The TIFF Orientation tag that it was turned upright by."""
    icc: bytes | None = None
    notices: tuple[str, ...] = ()
    """What the user should know, such as a pixel size that was ignored."""


class Identity(NamedTuple):
    """Which source a slide is, whatever its name or place."""

    fingerprint: str
    digest: str | None
    """Of all its files' bytes. None where it is known only from something that 0.1.0 wrote."""

    def agrees(self, fingerprint: object, digest: object) -> bool:
        return fingerprint == self.fingerprint and (digest == self.digest or None in (digest, self.digest))


class Rendered(NamedTuple):
    pixels: Pixels
    records: Sequence[TileRecord] = ()
    """Of the model's tiles that begin in the region."""
    filled: Sequence[Region] = ()
    """The source's corrupt tiles that show in it."""


class Slide(ABC):
    """An image as 8-bit RGB. Any number of threads may read at once, also in a forked process."""

    path: Path
    info: SlideInfo
    levels: Sequence[Level]
    """The full resolution first."""
    stamps = FileStamps(())
    planes = 1
    """The focal planes in its file."""
    assumes_rgb = False
    """Whether three channels that the file does not name were read as red, green and blue."""
    reopen: Callable[[], Slide]
    """What a slide pickles as."""

    @property
    def bounds(self) -> Region:
        return Region.of(self.info.size)

    @property
    def as_stored(self) -> Slide:
        """Not turned by any Orientation tag."""
        return self

    def read(self, region: Region, level: int = 0) -> Pixels:
        """A region inside a level, in its pixels. Raises `CorruptTileError` with the place of a bad tile."""
        if not Region.of(size := self.levels[level].size).contains(region):
            raise UsageError(f"{self.path}: the region {region} does not lie inside its {size} pixels")
        return self._read(region, level)

    @abstractmethod
    def _read(self, region: Region, level: int) -> Pixels: ...

    def read_mirrored(self, region: Region) -> Pixels:
        """Any region that overlaps `bounds`; outside them the slide is mirrored."""
        return mirrored(self.read, self.bounds, region)

    def read_filling(self, region: Region, level: int = 0) -> tuple[Pixels, list[Region]]:
        """Like `read`, but corrupt tiles are white. They are listed whole, not clipped to `region`."""
        return filled(partial(self.read, level=level), region)

    def overview(self, longest: int, region: Region | None = None, fill_corrupt: bool = True) -> Pixels:
        """The whole slide or a region of it, at most `longest` pixels on a side and never enlarged."""
        region = region or self.bounds
        scale = min(1.0, longest / max(region.size))
        size = Size(*(max(1, round(side * scale)) for side in region.size))
        read = (lambda *place: self.read_filling(*place)[0]) if fill_corrupt else self.read
        return shrunk(self.levels, read, region, size)

    def files(self) -> Listing:
        """All that its pixels come from. For a Zarr, listing them can take long."""
        return {str(index): path for index, path in enumerate(self.stamps.paths)}

    @cached_property
    def identity(self) -> Identity:
        """This reads the whole source."""
        with naming(self.path, SlideError):
            return self._identify()

    def _identify(self) -> Identity:
        return Identity(self.info.fingerprint, digest_of(self.files()))

    def check_unchanged(self, since: FileStamps | None = None) -> None:
        """With `since`, every one of its `files` is looked at, and not only a sample."""
        if self.stamps.changed() or (since and self.source._differs(since)):
            raise SlideError(f"{self.path} changed while it was being read")

    def _differs(self, since: FileStamps) -> bool:
        if since != FileStamps(self.files().values()):
            return True
        if not (self.stamps.touched() or since.touched()):
            return False
        with deepcopy(self) as reopened:
            return reopened.identity != self.identity

    # The writer takes a slide apart into reading and computing, so that it can put a store between them.
    # These are the answers of a scan, which computes nothing.

    provenance: Provenance | None = None
    needs_brightfield = False
    device: str | None = None
    """On which its model runs, once that is loaded."""

    @property
    def source(self) -> Slide:
        """The slide that is read."""
        return self

    def load(self) -> None:
        """Loads whatever computes the slide, which completes its `provenance`."""
        return

    def context(self, region: Region) -> Region:
        """The part of `source` that a region depends on. It may reach outside it."""
        return region

    def render(self, region: Region, context: Pixels) -> Rendered:
        """A region, given the pixels of its `context`."""
        return Rendered(context)

    def close(self) -> None:
        """Releases the files."""
        return

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[object, ...]:
        # As an argument, so that a deep copy reopens the slides within it too.
        return operator.call, (self.reopen,)
