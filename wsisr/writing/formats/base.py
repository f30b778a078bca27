"""What an output format offers. Naming, skipping, discovery, resuming and publishing all ask it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from wsisr.geometry import Size
from wsisr.records import Pixels, PixelSize
from wsisr.slides import SlideInfo
from wsisr.slides.digests import Listing
from wsisr.slides.pyramid import level_sizes
from wsisr.writing import action_log
from wsisr.writing.options import WriteOptions


class Storage(NamedTuple):
    """How a format stores an image, in the words of its provenance."""

    layout: str
    compression: str
    quality: int | None = None
    """Of JPEG with the usual tables."""
    steps: tuple[float, float] | None = None
    """Of JPEG with wsisr's own: in the levels that are finer than the source, and in the others."""
    format: int = 1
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
    header_bytes = 0
    """Before the first chunk, in a format of one file."""

    @abstractmethod
    def storage(self, info: SlideInfo, options: WriteOptions) -> Storage: ...

    @abstractmethod
    def encode(self, chunks: Pixels, storage: Storage, enlarged: bool = True) -> list[bytes]:
        """Row × column of them, to a list by rows. `enlarged` says that they are finer than the source."""

    @abstractmethod
    def open(self, path: Path, spec: ImageSpec, committed: Sequence[ChunkEntry]) -> ImageWriter:
        """`committed` is what an interrupted run had made durable."""

    @abstractmethod
    def metadata(self, path: Path) -> dict[str, Any] | None:
        """That of the `ImageSpec` which a finished image was written to. None for any other path at all."""

    def add_metadata(self, path: Path, more: dict[str, Any]) -> None:
        """To a finished image, durably. Only the format of stores needs this."""
        return

    def wrote(self, path: Path) -> bool:
        """Whether wsisr wrote this in this format. Discovery asks, so no native decoder may run."""
        return self.metadata(path) is not None

    def chunks_in(self, path: Path, committed: Iterable[ChunkEntry]) -> Iterator[bytes]:
        """Reads back what was added to an unfinished image."""
        with path.open("rb") as file:
            file.seek(self.header_bytes)
            yield from (file.read(entry.length) for entry in committed)

    def files_of(self, path: Path) -> Listing:
        """Those that hold an image's pixels."""
        return {"": path}

    def is_complete(self, path: Path) -> bool:
        """Whether an image whose metadata can be read has all its chunks."""
        return True

    def is_described(self, path: Path) -> bool:
        """Whether the metadata that lies outside `files_of` still describes them."""
        return True

    def is_wreck(self, path: Path) -> bool:
        """Whether something with no readable metadata could be what is left of an image in this format."""
        return False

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
