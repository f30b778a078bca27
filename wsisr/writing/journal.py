"""An unfinished output and the journal of its blocks, from which an interrupted run goes on.

Blocks are recorded in their fixed order, and only after their chunks, log lines and remainders are durable.
Each has a checksum, so only work that is still as it was written is kept.
"""

import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
import xxhash

from wsisr.geometry import Region
from wsisr.provenance import Provenance
from wsisr.writing import action_log
from wsisr.writing.appender import Appender
from wsisr.writing.formats.base import ChunkEntry, OutputFormat
from wsisr.writing.output import Output
from wsisr.writing.workspace import clear, sync

COMMIT_SECONDS = 0.5
IMAGE, JOURNAL, TILES = "image", "journal", "tiles"


class Work(msgspec.Struct):
    """What a journal is of. Its blocks are kept only for the very same."""

    wsisr: str
    block: int
    source_modified: int
    """A source may have been changed and changed back, with work done on it in between."""
    metadata: dict[str, Any]


class JournalEntry(msgspec.Struct):
    """What one block yielded."""

    chunks: list[ChunkEntry] = []
    log_bytes: int = 0
    stops: dict[str, int] = {}
    filled: list[Region] = []
    dark: bool = False
    made: dict[str, str] = {}
    """The file of the block's remainder, with its checksum."""
    used: list[str] = []
    """Remainders that are no longer needed."""
    contents: str = ""
    """The checksum of its chunks and log lines."""


class EncodedBlock(msgspec.Struct):
    entry: JournalEntry = msgspec.field(default_factory=JournalEntry)
    chunks: list[bytes] = []
    log: bytes = b""


def checksum(parts: Iterable[bytes]) -> str:
    digest = xxhash.xxh3_64()
    for part in parts:
        digest.update(part)
    return digest.hexdigest()


def log_in(folder: Path, format: OutputFormat) -> Path:
    return format.log_of(folder / IMAGE) if format.is_folder else folder / action_log.NAME


def filled_in(entries: Iterable[JournalEntry]) -> tuple[Region, ...]:
    return tuple(sorted({region for entry in entries for region in entry.filled}))


def read_provenance(folder: Path) -> Provenance:
    """That of the image which a workspace holds the beginning of. Raises `ValueError` if it has none."""
    with (folder / JOURNAL).open("rb") as journal:
        return Provenance.parse(msgspec.json.decode(_checked(journal.readline()), type=Work).metadata)


class PartialOutput(ExitStack):
    def __init__(self, folder: Path, output: Output, work: Work) -> None:
        super().__init__()
        self.folder, self._output, first = folder, output, _line(work)
        self.entries = self._recovered(first)
        if not self.entries:
            clear(folder)
        with ExitStack() as files:
            length = len(first) + sum(map(len, map(_line, self.entries)))
            self._journal = files.enter_context(closing(Appender(folder / JOURNAL, length)))
            self._journal.write_at(0, first)
            writer = output.format.open(folder / IMAGE, output.spec, list(self.chunks()))
            self._image = files.enter_context(closing(writer))
            logged = sum(entry.log_bytes for entry in self.entries)
            self._tiles = files.enter_context(closing(Appender(folder / TILES, logged)))
            self.push(files.pop_all())
        self._pending: list[JournalEntry] = []
        self._committed = time.monotonic()

    def chunks(self) -> Iterator[ChunkEntry]:
        return (chunk for entry in self.entries for chunk in entry.chunks)

    def add(self, result: EncodedBlock) -> None:
        for entry, data in zip(result.entry.chunks, result.chunks, strict=True):
            self._image.add(entry, data)
        self._tiles.append(result.log)
        result.entry.contents = checksum([*result.chunks, result.log])
        self.entries.append(result.entry)
        self._pending.append(result.entry)

    @property
    def due(self) -> bool:
        return time.monotonic() - self._committed >= COMMIT_SECONDS

    def commit(self) -> None:
        self._image.sync()
        self._tiles.sync()
        for path in (*(self.folder / name for entry in self._pending for name in entry.made), self.folder):
            sync(path)
        self._journal.append(b"".join(map(_line, self._pending)))
        self._journal.sync()
        for entry in self._pending:
            for name in entry.used:
                (self.folder / name).unlink()
        self._pending, self._committed = [], time.monotonic()

    def finish(self) -> None:
        self._image.finish(self.chunks())

    def _recovered(self, first: bytes) -> list[JournalEntry]:
        """The blocks before the first that is damaged, if the remainders that they leave are sound too."""
        entries: list[JournalEntry] = []
        with suppress(FileNotFoundError, ValueError), (self.folder / JOURNAL).open("rb") as journal:
            for line in journal if journal.readline() == first else ():
                entries.append(msgspec.json.decode(_checked(line), type=JournalEntry))
        entries = list(self._intact(entries))
        used = {name for entry in entries for name in entry.used}
        needed = {name: made for entry in entries for name, made in entry.made.items() if name not in used}
        with suppress(FileNotFoundError):
            if all(checksum([(self.folder / name).read_bytes()]) == made for name, made in needed.items()):
                return entries
        return []

    def _intact(self, entries: list[JournalEntry]) -> Iterator[JournalEntry]:
        with suppress(FileNotFoundError), (self.folder / TILES).open("rb") as tiles:
            listed = (chunk for entry in entries for chunk in entry.chunks)
            chunks = self._output.format.chunks_in(self.folder / IMAGE, listed)
            for entry in entries:
                if (
                    checksum([*islice(chunks, len(entry.chunks)), tiles.read(entry.log_bytes)])
                    != entry.contents
                ):
                    return
                yield entry


def _line(value: object) -> bytes:
    text = msgspec.json.encode(value)
    return b"%b %b\n" % (checksum([text]).encode(), text)


def _checked(line: bytes) -> bytes:
    """The JSON of a line. Raises `ValueError` if it is torn or damaged."""
    written, text = line.removesuffix(b"\n").split(b" ", 1)
    if written != checksum([text]).encode() or not line.endswith(b"\n"):
        raise ValueError(line)
    return text
