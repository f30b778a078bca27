"""What an output format offers. Naming, skipping, discovery, resuming and publishing all ask it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from wsisr.geometry import Size
from wsisr.records import Pixels, PixelSize
from wsisr.slides import SlideInfo
from wsisr.slides.pyramid import level_sizes
from wsisr.writing import action_log
from wsisr.writing.options import WriteOptions


class Storage(NamedTuple):
    """How a format stores an image, in the words of its provenance."""

    layout: str
    compression: str
    quality: int | None = None
    """None if it is lossless."""
    notices: tuple[str, ...] = ()


@dataclass(frozen=True)
class ImageSpec:
    size: Size
    mpp: PixelSize | None
    icc: bytes | None
    storage: Storage
    metadata: dict[str, Any]

    @property
    def levels(self) -> list[Size]:
        return level_sizes(self.size)


class ChunkEntry(NamedTuple):
    level: int
    column: int
    row: int
    length: int


class ImageWriter(ABC):
    """Takes encoded chunks in any order."""

    @abstractmethod
    def add(self, entry: ChunkEntry, data: bytes) -> None: ...

    @abstractmethod
    def sync(self) -> None:
        """Makes the chunks so far durable."""

    @abstractmethod
    def finish(self, entries: Iterable[ChunkEntry]) -> None:
        """Completes the image durably, given every chunk in the order that it was added."""

    def close(self) -> None:
        return


class OutputFormat(ABC):
    title: str
    endings: tuple[str, ...]
    """In lower case. Outputs that wsisr names get the first."""
    is_folder = False
    """Whether an output is a folder, with its log inside."""

    @abstractmethod
    def storage(self, info: SlideInfo, options: WriteOptions) -> Storage: ...

    @abstractmethod
    def encode(self, chunk: Pixels, storage: Storage) -> bytes: ...

    @abstractmethod
    def open(self, path: Path, spec: ImageSpec, committed: Sequence[ChunkEntry]) -> ImageWriter:
        """`committed` is what an interrupted run had made durable."""

    @abstractmethod
    def metadata(self, path: Path) -> dict[str, Any] | None:
        """That of the `ImageSpec` which a finished image was written to. None for any other path at all."""

    def wrote(self, path: Path) -> bool:
        """Whether wsisr wrote this in this format. Discovery asks, so no native decoder may run."""
        return self.metadata(path) is not None

    def holds(self, path: Path, committed: Sequence[ChunkEntry]) -> bool:
        """Whether an unfinished image still has what was committed to it."""
        return path.exists() and (
            self.is_folder or path.stat().st_size >= sum(each.length for each in committed)
        )

    def holds_only_ours(self, folder: Path) -> bool:
        """Whether replacing a folder would lose nothing that wsisr did not write."""
        return False

    def ending_of(self, path: Path) -> str | None:
        return next((ending for ending in self.endings if path.name.lower().endswith(ending)), None)

    def stem_of(self, path: Path) -> str:
        return path.name[: len(path.name) - len(self.ending_of(path) or "")]

    def log_of(self, path: Path) -> Path:
        return (
            path / action_log.NAME
            if self.is_folder
            else path.with_name(f"{self.stem_of(path)}.{action_log.NAME}")
        )
