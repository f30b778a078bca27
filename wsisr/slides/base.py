"""The interface that every reader offers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from wsisr.geometry import Region, Size
from wsisr.records import Degradation, Pixels, PixelSize


@dataclass(frozen=True)
class SlideInfo:
    """All that wsisr takes from a file besides its pixels. Nothing here can identify a patient."""

    format: str
    size: Size
    """Of level 0, cropped to the scanned bounds."""
    fingerprint: str
    tile: Size
    """The unit in which the file decodes; reads aligned to it waste nothing."""
    mpp: PixelSize | None = None
    degradation: Degradation = field(default_factory=Degradation)
    """The file's compression loss. Its blur is 0: no file records that."""
    offset: tuple[int, int] = (0, 0)
    """Where the scanned bounds lie on the scanner's canvas."""
    icc: bytes | None = None
    notices: tuple[str, ...] = ()
    """What the user should know, such as a pixel size that was ignored."""


class Slide(ABC):
    """Level 0 of an image as 8-bit RGB. Any number of threads may read at once."""

    path: Path
    info: SlideInfo

    @property
    def bounds(self) -> Region:
        return Region.of(self.info.size)

    @abstractmethod
    def read(self, region: Region) -> Pixels:
        """The pixels of a region inside `bounds`. Raises `CorruptTileError` with the place of a bad tile."""

    def close(self) -> None:  # noqa: B027
        """Releases the files."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
