"""An unfinished output and the journal of its blocks, from which an interrupted run goes on.

Blocks are recorded in their fixed order, and only after their tiles, log lines and remainders are durable.
"""

from __future__ import annotations

import json
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

from wsisr.writing import action_log
from wsisr.writing.appender import Appender
from wsisr.writing.formats.base import ImageSpec, TileEntry
from wsisr.writing.formats.ome_tiff.writer import TiffWriter
from wsisr.writing.formats.ome_zarr import ZarrWriter
from wsisr.writing.workspace import clear, sync

COMMIT_SECONDS = 0.5
IMAGE = "image"


@dataclass
class Entry:
    """What one block yielded."""

    tiles: list[TileEntry] = field(default_factory=list)
    log_bytes: int = 0
    stops: dict[str, int] = field(default_factory=dict)
    filled: list[tuple[int, int, int, int]] = field(default_factory=list)
    dark: bool = False
    made: list[str] = field(default_factory=list)
    """The file of the block's remainder."""
    used: list[str] = field(default_factory=list)
    """Remainders that are no longer needed."""


@dataclass
class Yield:
    entry: Entry = field(default_factory=Entry)
    tiles: list[bytes] = field(default_factory=list)
    log: bytes = b""


def log_in(folder: Path, image: ImageSpec) -> Path:
    return (folder / IMAGE if image.is_zarr else folder) / action_log.NAME


class Draft(ExitStack):
    def __init__(self, folder: Path, image: ImageSpec, identity: str, log_header: bytes | None) -> None:
        """Work that `folder` holds is kept if it was done under the same `identity`."""
        super().__init__()
        self.folder, first = folder, f"{identity}\n".encode()
        self.entries, length = self._recover(first, image, log_header)
        if not self.entries:
            clear(folder)
        with ExitStack() as files:
            self._journal = files.enter_context(closing(Appender(folder / "journal", length)))
            writer = (ZarrWriter if image.is_zarr else TiffWriter)(folder / IMAGE, image, list(self.tiles()))
            self._image = files.enter_context(closing(writer))
            self._log = None
            if log_header:
                logged = len(log_header) + sum(entry.log_bytes for entry in self.entries)
                self._log = files.enter_context(closing(Appender(log_in(folder, image), logged)))
                self._log.write_at(0, log_header)
            if not self.entries:
                self._journal.append(first)
            self.push(files.pop_all())
        self._pending: list[Entry] = []
        self._committed = time.monotonic()

    def tiles(self) -> Iterator[TileEntry]:
        return (tile for entry in self.entries for tile in entry.tiles)

    def add(self, result: Yield) -> None:
        for entry, data in zip(result.entry.tiles, result.tiles, strict=True):
            self._image.add(entry, data)
        if self._log:
            self._log.append(result.log)
        self.entries.append(result.entry)
        self._pending.append(result.entry)

    @property
    def due(self) -> bool:
        return time.monotonic() - self._committed >= COMMIT_SECONDS

    def commit(self) -> None:
        self._image.sync()
        if self._log:
            self._log.sync()
        for path in (*(self.folder / name for entry in self._pending for name in entry.made), self.folder):
            sync(path)
        self._journal.append("".join(f"{json.dumps(vars(each))}\n" for each in self._pending).encode())
        self._journal.sync()
        for entry in self._pending:
            for name in entry.used:
                (self.folder / name).unlink()
        self._pending, self._committed = [], time.monotonic()

    def finish(self) -> None:
        if self._log:
            self._log.sync()
        self._image.finish(self.tiles())

    def _recover(self, first: bytes, image: ImageSpec, log_header: bytes | None) -> tuple[list[Entry], int]:
        entries: list[Entry] = []
        with suppress(FileNotFoundError), (self.folder / "journal").open("rb") as journal:
            if journal.readline() != first:
                return [], 0
            length = len(first)
            with suppress(ValueError):  # The last line may be torn.
                for line in journal:
                    entry = Entry(**json.loads(line[: line.index(b"\n")]))
                    entry.tiles = [TileEntry(*tile) for tile in entry.tiles]
                    entries.append(entry)
                    length += len(line)
            sizes = {
                self.folder / IMAGE: 0 if image.is_zarr else sum(t.length for e in entries for t in e.tiles)
            }
            if log_header:
                sizes[log_in(self.folder, image)] = len(log_header) + sum(
                    entry.log_bytes for entry in entries
                )
            used = {name for entry in entries for name in entry.used}
            sizes |= {self.folder / name: 1 for entry in entries for name in entry.made if name not in used}
            if entries and all(path.stat().st_size >= size for path, size in sizes.items()):
                return entries, length
        return [], 0
