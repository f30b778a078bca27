"""Streams a slide's blocks through the store, the pyramid and the encoder, into a partial output."""

import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from concurrent.futures import Executor, Future, wait
from contextlib import contextmanager
from itertools import groupby, islice
from pathlib import Path

import numpy as np

from wsisr.errors import SlideError
from wsisr.geometry import Size
from wsisr.records import Pixels
from wsisr.resources import allotted_cpus
from wsisr.slides.files import FileStamps
from wsisr.slides.pyramid import OUTPUT_CHUNK, chunks_of, halved
from wsisr.slides.store import Store
from wsisr.version import __version__
from wsisr.writing import action_log
from wsisr.writing.blocks import Block, Blocks
from wsisr.writing.formats.base import ChunkEntry
from wsisr.writing.journal import EncodedBlock, JournalEntry, PartialOutput, Work, checksum
from wsisr.writing.output import Output
from wsisr.writing.results import Advance, OnProgress

AHEAD = 4
"""Blocks under way for each thread. Those that wait their turn to be written are only encoded chunks."""
DARK = 40
_CHUNK = Size(OUTPUT_CHUNK, OUTPUT_CHUNK)


class Stream:
    def __init__(self, output: Output, folder: Path, store: Path, pool: Executor) -> None:
        self.output, self.slide, self.folder, self.pool = output, output.slide, folder, pool
        self.blocks = Blocks(output.spec.levels, output.options.block)
        self.store = Store(store, self.slide.source, self.slide.context(self.slide.bounds))
        self.seconds: dict[str, float] = defaultdict(float)
        """In each stage, summed over threads."""
        self._timing = threading.Lock()
        self._queue: deque[tuple[Block, Future[EncodedBlock] | None]] = deque()

    def run(self, stamps: FileStamps, watch: OnProgress) -> list[JournalEntry]:
        """Leaves the whole image, and its tiles' lines, in the folder. `stamps` are the source's."""
        slide, path = self.slide, self.output.path
        work = Work(__version__, self.blocks.side, stamps.modified, self.output.spec.metadata)
        with PartialOutput(self.folder, self.output, work) as partial:
            begun = len(partial.entries)
            done = sum(block.place.area for block in islice(self.blocks, begun) if not block.level)
            watch(Advance(path, done, slide.bounds.area))
            try:
                for block, encoded in self._encoded(islice(self.blocks, begun, None)):
                    with self._timed("write"):
                        partial.add(encoded)
                        if partial.due:
                            slide.check_unchanged()
                            partial.commit()
                    done += 0 if block.level else block.place.area
                    watch(Advance(path, done, slide.bounds.area))
            except SlideError:
                slide.check_unchanged()
                raise
            finally:
                wait([future for _, future in reversed(self._queue) if future and not future.cancel()])
            slide.check_unchanged(since=stamps)
            with self._timed("write"):
                partial.finish()
        return partial.entries

    def _encoded(self, blocks: Iterator[Block]) -> Iterator[tuple[Block, EncodedBlock]]:
        """In order, with a bounded number under way."""
        queue, most = self._queue, AHEAD * (self.output.options.threads or allotted_cpus())
        for level, group in groupby(blocks, key=lambda block: block.level):
            siblings = list(group)
            for block in [] if level else siblings:
                self.store.hold(self.slide.context(block.place))
            for block in siblings:
                queue.append((block, None if level else self.pool.submit(self._work, block)))
                while len(queue) >= most:
                    yield self._oldest()
        while queue:
            yield self._oldest()

    def _oldest(self) -> tuple[Block, EncodedBlock]:
        """A block of a higher tier is worked here, after its parts, so that no thread waits for those."""
        block, future = self._queue[0]
        encoded = future.result() if future else self._work(block)
        self._queue.popleft()
        return block, encoded

    def _work(self, block: Block) -> EncodedBlock:
        encoded, output, place = EncodedBlock(), self.output, block.place
        pixels = self._gathered(block, encoded) if block.level else self._rendered(block, encoded)
        levels = range(block.level, len(self.blocks.levels))
        scale = self.slide.provenance.scale if self.slide.provenance else 1
        for level in levels[: self.blocks.depth]:
            with self._timed("encode"):
                encoded.chunks += (
                    made := output.format.encode(chunks_of(pixels), output.storage, 1 << level < scale)
                )
                encoded.entry.chunks += (
                    ChunkEntry(level, cell.x // cell.width, cell.y // cell.height, len(data))
                    for cell, data in zip(place.cells(_CHUNK), made, strict=True)
                )
            if level == levels[-1]:
                encoded.entry.dark = bool(np.mean(pixels[::4, ::4] < DARK) > 0.7)
                return encoded
            with self._timed("pyramid"):
                pixels, place = halved(pixels), place.reduced(2)
        (self.folder / block.name).write_bytes(remainder := pixels.tobytes())
        encoded.entry.made[block.name] = checksum([remainder])
        return encoded

    def _rendered(self, block: Block, encoded: EncodedBlock) -> Pixels:
        with self._timed("read"):
            context = self.store.take(self.slide.context(block.place))
        with self._timed("model"):
            pixels, records, filled = self.slide.render(block.place, context)
        with self._timed("log"):
            encoded.log, entry = action_log.lines(records), encoded.entry
            entry.log_bytes, entry.filled = len(encoded.log), list(filled)
            entry.stops = Counter(record["stop"] for record in records)
        return pixels

    def _gathered(self, block: Block, encoded: EncodedBlock) -> Pixels:
        pixels = np.empty((block.place.height, block.place.width, 3), np.uint8)
        for child in self.blocks.children(block):
            encoded.entry.used.append(child.name)
            part = pixels[child.place.reduced(1 << self.blocks.depth).within(block.place)]
            part[:] = np.frombuffer((self.folder / child.name).read_bytes(), np.uint8).reshape(part.shape)
        return pixels

    @contextmanager
    def _timed(self, stage: str) -> Iterator[None]:
        started = time.thread_time()
        yield
        with self._timing:
            self.seconds[stage] += time.thread_time() - started
