"""An unfinished output and the journal of its blocks, from which an interrupted run goes on.

Blocks are recorded in their fixed order, and only after their chunks, log lines and remainders are durable.
"""

import json
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

from wsisr.writing import action_log
from wsisr.writing.appender import Appender
from wsisr.writing.formats.base import ChunkEntry, OutputFormat
from wsisr.writing.output import Output
from wsisr.writing.workspace import clear, sync

COMMIT_SECONDS = 0.5
IMAGE = "image"


@dataclass
class JournalEntry:
    """What one block yielded."""

    chunks: list[ChunkEntry] = field(default_factory=list)
    log_bytes: int = 0
    stops: dict[str, int] = field(default_factory=dict)
    filled: list[tuple[int, int, int, int]] = field(default_factory=list)
    dark: bool = False
    made: list[str] = field(default_factory=list)
    """The file of the block's remainder."""
    used: list[str] = field(default_factory=list)
    """Remainders that are no longer needed."""


@dataclass
class EncodedBlock:
    entry: JournalEntry = field(default_factory=JournalEntry)
    chunks: list[bytes] = field(default_factory=list)
    log: bytes = b""


def log_in(folder: Path, format: OutputFormat) -> Path:
    return format.log_of(folder / IMAGE) if format.is_folder else folder / action_log.NAME


class PartialOutput(ExitStack):
    def __init__(self, folder: Path, output: Output, identity: str) -> None:
        """Work that `folder` holds is kept if it was done under the same `identity`."""
        super().__init__()
        self.folder, first, log_header = folder, f"{identity}\n".encode(), output.log_header
        self.entries, length = self._recover(first, output.format, log_header)
        if not self.entries:
            clear(folder)
        with ExitStack() as files:
            self._journal = files.enter_context(closing(Appender(folder / "journal", length)))
            writer = output.format.open(folder / IMAGE, output.spec, list(self.chunks()))
            self._image = files.enter_context(closing(writer))
            self._log = None
            if log_header:
                logged = len(log_header) + sum(entry.log_bytes for entry in self.entries)
                self._log = files.enter_context(closing(Appender(log_in(folder, output.format), logged)))
                self._log.write_at(0, log_header)
            if not self.entries:
                self._journal.append(first)
            self.push(files.pop_all())
        self._pending: list[JournalEntry] = []
        self._committed = time.monotonic()

    def chunks(self) -> Iterator[ChunkEntry]:
        return (chunk for entry in self.entries for chunk in entry.chunks)

    def add(self, result: EncodedBlock) -> None:
        for entry, data in zip(result.entry.chunks, result.chunks, strict=True):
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
        self._image.finish(self.chunks())

    def _recover(
        self, first: bytes, format: OutputFormat, log_header: bytes | None
    ) -> tuple[list[JournalEntry], int]:
        entries: list[JournalEntry] = []
        with suppress(FileNotFoundError), (self.folder / "journal").open("rb") as journal:
            if journal.readline() != first:
                return [], 0
            length = len(first)
            with suppress(ValueError):  # The last line may be torn.
                for line in journal:
                    entry = JournalEntry(**json.loads(line[: line.index(b"\n")]))
                    entry.chunks = [ChunkEntry(*chunk) for chunk in entry.chunks]
                    entries.append(entry)
                    length += len(line)
            used = {name for entry in entries for name in entry.used}
            sizes = {self.folder / name: 1 for entry in entries for name in entry.made if name not in used}
            if log_header:
                sizes[log_in(self.folder, format)] = len(log_header) + sum(each.log_bytes for each in entries)
            whole = format.holds(self.folder / IMAGE, [chunk for entry in entries for chunk in entry.chunks])
            if entries and whole and all(path.stat().st_size >= size for path, size in sizes.items()):
                return entries, length
        return [], 0
