"""Streams one slide's blocks through the store, the model, the pyramid and the encoder, into a draft."""

from __future__ import annotations

import json
import time
from collections import Counter, deque
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from itertools import groupby, islice
from pathlib import Path

import numpy as np

from wsisr.batch.engine import Engine
from wsisr.batch.jobs import Advance, Watcher
from wsisr.errors import SlideError
from wsisr.geometry import Region
from wsisr.records import Pixels, place_of
from wsisr.slides import Slide
from wsisr.slides.prepared import Source
from wsisr.slides.store import Store
from wsisr.upscaled.plan import Plan
from wsisr.version import __version__
from wsisr.writing import action_log
from wsisr.writing.blocks import Block, Blocks
from wsisr.writing.formats.base import TileEntry
from wsisr.writing.formats.codecs import encode
from wsisr.writing.journal import Draft, Entry, Yield
from wsisr.writing.pyramid import halved, tiles_of
from wsisr.writing.workspace import remove

FORMAT = 1
AHEAD = 4
"""Blocks under way for each thread. Those that wait their turn to be written are only encoded tiles."""
DARK = 40


class Stream:
    def __init__(self, slide: Slide, plan: Plan, folder: Path, engine: Engine) -> None:
        self.slide, self.plan, self.folder, self.engine = slide, plan, folder, engine
        self.source = Source(slide, plan.provenance)
        self.upscaler = engine.upscaler(plan.provenance) if plan.provenance else None
        self.blocks = Blocks(plan.image.levels, engine.options.block)
        self.timings: list[tuple[str, float]] = []

    def run(self, output: Path, watch: Watcher) -> list[Entry]:
        """Leaves the whole image, and its log, in the folder."""
        image, header = self.plan.image, None
        if self.plan.provenance and self.upscaler:
            header = action_log.header(self.plan.provenance, image.size, self.upscaler.tile * self.plan.scale)
        # A fingerprint only samples the source, so its date guards against joining two versions of it.
        identity = json.dumps([FORMAT, __version__, self.blocks.side, self.slide.modified, image.metadata])
        store = self.folder / "store.zarr"
        with Draft(self.folder, image, identity, header) as draft:
            begun = len(draft.entries)
            done = sum(block.place.area for block in islice(self.blocks, begun) if not block.level)
            watch(Advance(output, done, image.size.area))
            remove(store)
            self.store = Store(store, self.source.read, self.slide.info.size, self.slide.info.tile)
            queue: deque[tuple[Block, Future[Yield]]] = deque()
            try:
                for block, result in self._results(islice(self.blocks, begun, None), queue):
                    with self._timed("write"):
                        draft.add(result)
                        if draft.due:
                            self._check_unchanged()
                            draft.commit()
                    done += 0 if block.level else block.place.area
                    watch(Advance(output, done, image.size.area))
            except SlideError:
                self._check_unchanged()
                raise
            finally:
                wait([future for _, future in reversed(queue) if not future.cancel()])
                remove(store)
            self._check_unchanged()
            with self._timed("write"):
                draft.finish()
        return draft.entries

    def _results(
        self, blocks: Iterator[Block], queue: deque[tuple[Block, Future[Yield]]]
    ) -> Iterator[tuple[Block, Yield]]:
        """In order, with a bounded number under way."""
        pool = self.engine.start()
        for level, group in groupby(blocks, key=lambda block: block.level):
            siblings = list(group)
            for block in [] if level else siblings:
                self.store.hold(self._context(block))
            for block in siblings:
                earlier = [future for _, future in queue] if level else []
                queue.append((block, pool.submit(self._work, block, earlier)))
                while len(queue) >= AHEAD * self.engine.threads:
                    yield queue[0][0], queue[0][1].result()
                    queue.popleft()
        while queue:
            yield queue[0][0], queue[0][1].result()
            queue.popleft()

    def _work(self, block: Block, earlier: list[Future[Yield]]) -> Yield:
        for future in earlier:  # The pool takes its work in order, so these have all begun.
            future.result()
        result, image, place = Yield(), self.plan.image, block.place
        pixels = self._gathered(block, result) if block.level else self._enlarged(block, result)
        levels = range(block.level, len(self.blocks.levels))
        for level in levels[: self.blocks.depth]:
            with self._timed("encode"):
                for column, row, tile in tiles_of(pixels, place):
                    result.tiles.append(encode(tile, image.compression, image.quality))
                    result.entry.tiles.append(TileEntry(level, column, row, len(result.tiles[-1])))
            if level == levels[-1]:
                result.entry.dark = bool(np.mean(pixels[::4, ::4] < DARK) > 0.7)
                return result
            with self._timed("pyramid"):
                pixels, place = halved(pixels), place.reduced(2)
        (self.folder / block.name).write_bytes(pixels.tobytes())
        result.entry.made.append(block.name)
        return result

    def _input(self, block: Block) -> Region:
        return block.place.reduced(self.plan.scale).moved(self.plan.window.x, self.plan.window.y)

    def _context(self, block: Block) -> Region:
        return self.upscaler.context(self._input(block)) if self.upscaler else self._input(block)

    def _enlarged(self, block: Block, result: Yield) -> Pixels:
        context = self._context(block)
        with self._timed("read"):
            pixels = self.store.take(context)
        if self.upscaler is None:
            return pixels
        window = self.plan.window
        with self._timed("model"):
            pixels, records = self.upscaler.run(pixels, self._input(block), window, self.slide.info.size)
        with self._timed("log"):
            for corrupt in sorted({tile for tile in self.source.filled[:] if tile.clipped(context).area}):
                shown = corrupt.moved(-window.x, -window.y).scaled(self.plan.scale)
                for record in records:
                    if shown.clipped(place_of(record)).area:
                        record["filled"] = True
                if shown.clipped(block.place).area:
                    result.entry.filled.append(corrupt)
            result.log = action_log.lines(records)
            result.entry.log_bytes, result.entry.stops = (
                len(result.log),
                Counter(each["stop"] for each in records),
            )
        return pixels

    def _gathered(self, block: Block, result: Yield) -> Pixels:
        pixels = np.empty((block.place.height, block.place.width, 3), np.uint8)
        for child in self.blocks.children(block):
            result.entry.used.append(child.name)
            part = pixels[child.place.reduced(1 << self.blocks.depth).within(block.place)]
            part[:] = np.frombuffer((self.folder / child.name).read_bytes(), np.uint8).reshape(part.shape)
        return pixels

    def _check_unchanged(self) -> None:
        if self.slide.changed():
            raise SlideError(f"{self.slide.path} changed while it was being read")

    @contextmanager
    def _timed(self, stage: str) -> Iterator[None]:
        started = time.thread_time()
        yield
        self.timings.append((stage, time.thread_time() - started))
