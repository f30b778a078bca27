"""One slide's run, from its job to its result."""

from __future__ import annotations

import time
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

from wsisr.batch.engine import Engine
from wsisr.batch.jobs import Advance, Job, Result, Watcher
from wsisr.batch.naming import check_single_output
from wsisr.batch.options import Options
from wsisr.errors import OutputError, SlideError, naming
from wsisr.geometry import Region
from wsisr.slides import Slide, open_slide
from wsisr.upscaled.plan import Plan, plan_output, plan_store
from wsisr.writing.action_log import log_of
from wsisr.writing.existing import is_done
from wsisr.writing.journal import IMAGE, log_in
from wsisr.writing.space import bytes_needed, check_space
from wsisr.writing.workspace import clear, sync, workspace, workspace_of

NOT_BRIGHTFIELD = "the background is black, as in fluorescence, but the weights are for brightfield"


def upscale(
    source: str | Path, output: str | Path, *, watch: Watcher = lambda _: None, **options: Any
) -> Result:
    """Upscales one slide to OME-TIFF or OME-Zarr, in this process. `options` are the fields of `Options`."""
    job = Job(Path(source), check_single_output(Path(output)), Options(**options))
    with Engine(job.options) as engine:
        return run(job, engine, watch)


def run(job: Job, engine: Engine, watch: Watcher) -> Result:
    started, options = time.monotonic(), job.options
    with open_slide(job.input, scan=options.scan) as slide, naming(job.output, OutputError):
        plan = plan_store(slide, options) if job.only_tile else plan_output(slide, job, engine.checkpoint)
        result = Result(job.input, job.output, "skipped", size=plan.image.size, mpp=plan.image.mpp)
        tiling = _tiling(job)
        if options.dry_run:
            needed = bytes_needed(slide, plan) if not is_done(job, plan) else 0
            if tiling and not is_done(tiling, store := plan_store(slide, options)):
                needed += bytes_needed(slide, store)
            if needed:
                result = replace(result, status="planned", bytes_needed=needed, notices=plan.notices)
        elif tiling:
            is_done(job, plan)  # A refusal should come before the store is made.
            run(tiling, engine, watch)
            with open_slide(tiling.output) as kept:
                result = _write(kept, job, plan, engine, watch, result)
        else:
            result = _write(slide, job, plan, engine, watch, result)
    return replace(result, seconds=time.monotonic() - started)


def _tiling(job: Job) -> Job | None:
    """The job that makes the store which `job` is to keep."""
    if not job.options.store or (store := Path(job.options.store)).resolve() == job.input.resolve():
        return None
    kept, output = store.resolve(), job.output.resolve()
    if kept.is_relative_to(output) or output.is_relative_to(kept):
        raise OutputError(f"the store {store} and the output {job.output} must lie apart")
    return Job(job.input, store, replace(job.options, store=None), in_folder=True, only_tile=True)


def _write(slide: Slide, job: Job, plan: Plan, engine: Engine, watch: Watcher, result: Result) -> Result:
    output = job.output
    if not workspace_of(output).exists() and is_done(job, plan):  # So a finished folder may be read-only.
        return result
    with workspace(output, waiting=lambda: watch(Advance(output, 0, plan.image.size.area))) as folder:
        if is_done(job, plan):
            clear(folder)
            return result
        check_space(slide, plan, output, written=sum(file.stat().st_size for file in folder.rglob("*")))
        engine.start()
        from wsisr.writing.stream import Stream

        stream = Stream(slide, plan, folder, engine)
        try:
            entries = stream.run(output, watch)
        except SlideError as error:
            if not getattr(error.__cause__, "errno", None):  # A disk may come back; a bad slide stays bad.
                clear(folder)
            raise
        is_done(job, plan)  # Something may have been put there meanwhile.
        _publish(folder, output, plan)
    stages: Counter[str] = Counter()
    for stage, seconds in stream.timings:
        stages[stage] += seconds  # type: ignore[assignment]
    dark = entries[-1].dark and engine.checkpoint.card.architecture != "bicubic" and plan.provenance
    return replace(
        result,
        status="done",
        stops=dict(sum((Counter(entry.stops) for entry in entries), Counter())),
        filled=tuple(sorted({Region(*region) for entry in entries for region in entry.filled})),
        notices=(*plan.notices, NOT_BRIGHTFIELD) if dark else plan.notices,
        stages=dict(stages),
    )


def _publish(folder: Path, output: Path, plan: Plan) -> None:
    """The log first, so that an image under its final name always has its own."""
    if output.exists() or output.is_symlink():
        output.rename(folder / "replaced")
    if not plan.image.is_zarr:
        log_in(folder, plan.image).replace(log_of(output))
    (folder / IMAGE).replace(output)
    sync(output.absolute().parent)
    clear(folder)
