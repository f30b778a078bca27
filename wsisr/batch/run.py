"""One slide's run, from its job to its result."""

import time
from dataclasses import replace
from functools import partial
from pathlib import Path

from wsisr.batch.earlier import EarlierOutputs
from wsisr.batch.jobs import Job, JobOptions
from wsisr.errors import OutputError, SlideError
from wsisr.models.checkpoint import read_checkpoint
from wsisr.slides import Slide, open_slide
from wsisr.slides.prepared import PreparedSlide
from wsisr.threads import model_threads
from wsisr.upscaled.slide import UpscaledSlide
from wsisr.writing.finished import is_store, written_by_wsisr
from wsisr.writing.formats.registry import STORE_FORMAT, format_named, format_of
from wsisr.writing.results import OnProgress, Result
from wsisr.writing.write import write


class Runner:
    """The jobs of one process share its threads and its checkpoint."""

    def __init__(self, options: JobOptions, slot: int = 0) -> None:
        self._checkpoint, self._slot = read_checkpoint(options.pixels.model), slot
        self._pool = model_threads(options.writing.threads)
        self._earlier = EarlierOutputs()

    def run(self, job: Job, watch: OnProgress) -> Result:
        started = time.monotonic()
        with open_slide(job.input, scan=job.options.pixels.scan, plane=job.options.pixels.plane) as scan:
            if job.folder:
                job = replace(job, output=self._earlier.output_for(scan, job.output, job.folder))
            result = self._written(job, scan, watch)
        return replace(result, input=job.input, seconds=time.monotonic() - started)

    def close(self) -> None:
        self._pool.shutdown()

    def _written(self, job: Job, scan: Slide, watch: OnProgress) -> Result:
        pixels, writing = job.options.pixels, job.options.writing
        copy = partial(write, options=writing, in_folder=bool(job.folder), pool=self._pool, watch=watch)
        upscaled = partial(UpscaledSlide, checkpoint=self._checkpoint, options=pixels, slot=self._slot)
        if job.only_tile:
            if written_by_wsisr(job.input) and not is_store(job.input):
                raise SlideError(
                    f"{job.input} is an output of wsisr, and as a store it would pass for a scan"
                )
            return copy(PreparedSlide(scan, mpp=pixels.mpp), job.output, pool=None)
        if not (store := _store_to_keep(job)):
            return copy(upscaled(scan), job.output)
        # A refusal should come before the store is made.
        planned = copy(upscaled(scan), job.output, options=replace(writing, dry_run=True))
        stored = copy(PreparedSlide(scan, mpp=pixels.mpp), store, in_folder=True)
        if writing.dry_run:
            needed = (planned.bytes_needed or 0) + (stored.bytes_needed or 0)
            return replace(planned, status="planned", bytes_needed=needed) if needed else planned
        return copy(upscaled(scan), job.output)


def _store_to_keep(job: Job) -> Path | None:
    if (store := job.options.store) and job.folder:
        beside, stem = job.output.parent.relative_to(job.folder), format_of(job.output).stem_of(job.output)
        store = store / beside / f"{stem}.store{format_named(STORE_FORMAT).endings[0]}"
    if not store or store.resolve() == job.input.resolve():
        return None
    kept, output = store.resolve(), job.output.resolve()
    if kept.is_relative_to(output) or output.is_relative_to(kept):
        raise OutputError(f"the store {store} and the output {job.output} must lie apart")
    return store
