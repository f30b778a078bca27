"""Copies a slide to a file. Of an upscaled slide that is `wsisr upscale`, and of a scan `wsisr tile`."""

from collections import Counter
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

from wsisr.errors import OutputError, SlideError, naming
from wsisr.resources import allotted_cpus
from wsisr.slides import Slide
from wsisr.slides.digests import remember
from wsisr.slides.files import FileStamps
from wsisr.threads import model_threads
from wsisr.writing.existing import done_already
from wsisr.writing.journal import IMAGE, TILES, filled_in, log_in
from wsisr.writing.options import WriteOptions
from wsisr.writing.output import Output
from wsisr.writing.results import Advance, OnProgress, Result, unwatched
from wsisr.writing.seals import seal
from wsisr.writing.space import bytes_needed, check_space
from wsisr.writing.stream import Stream
from wsisr.writing.workspace import NO_LOCKS, clear, is_locked, scratch_of, sync, workspace, workspace_of

NOT_BRIGHTFIELD = "the background is black, as in fluorescence, but the weights are for brightfield"


def write(
    slide: Slide,
    path: Path,
    options: WriteOptions | None = None,
    *,
    in_folder: bool = False,
    pool: Executor | None = None,
    watch: OnProgress = unwatched,
) -> Result:
    """In the format that `path` names. Several slides can share a `pool` of `model_threads`."""
    output = Output(slide, path, options or WriteOptions(), in_folder)
    skipped = Result(slide.path, path, "skipped", size=slide.info.size, mpp=slide.info.mpp)
    with naming(path, OutputError):
        # Unless there is unfinished work to clear away, a finished folder may be read-only.
        if (output.options.dry_run or not workspace_of(path).exists()) and (done := done_already(output)):
            return replace(skipped, **done._asdict())
        if output.options.dry_run:
            return replace(
                skipped, status="planned", bytes_needed=bytes_needed(output), notices=output.notices
            )
        with workspace(path, waiting=lambda: watch(Advance(path, 0, slide.bounds.area))) as folder:
            if done := done_already(output):
                clear(folder)
                return replace(skipped, **done._asdict())
            check_space(output, written=sum(file.stat().st_size for file in folder.rglob("*")))
            stamps = FileStamps(slide.source.files().values())
            with ThreadPoolExecutor(1, "hash") as hashing:
                identified = hashing.submit(lambda: slide.source.identity)
                slide.load()
                identified.result()
            with (
                nullcontext(pool) if pool else _threads(output) as threads,
                scratch_of(folder, output.options.scratch) as scratch,
            ):
                result = _streamed(
                    Stream(output, folder, scratch / "store.zarr", threads), stamps, watch, skipped
                )
            return result if is_locked(folder) else replace(result, notices=(*result.notices, NO_LOCKS))


def _threads(output: Output) -> Executor:
    """A scan needs no model, and so need not wait for torch to be imported."""
    count = output.options.threads or allotted_cpus()
    return model_threads(count) if output.provenance else ThreadPoolExecutor(count)


def _streamed(stream: Stream, stamps: FileStamps, watch: OnProgress, result: Result) -> Result:
    output = stream.output
    try:
        entries = stream.run(stamps, watch)
    except SlideError as error:
        if not getattr(error.__cause__, "errno", None):  # A disk may come back; a bad slide stays bad.
            clear(stream.folder)
        raise
    folder, filled = stream.folder, filled_in(entries)
    digest = seal(output, folder / IMAGE, folder / TILES, log_in(folder, output.format), filled)
    done_already(output)  # Something may have been put there meanwhile.
    _publish(folder, output)
    remember(output.format.files_of(output.path), digest)
    made, dark = output.slide.provenance, entries[-1].dark and output.slide.needs_brightfield
    return replace(
        result,
        status="done",
        stops=dict(sum((Counter(entry.stops) for entry in entries), Counter())),
        filled=filled,
        notices=(*output.notices, NOT_BRIGHTFIELD) if dark else output.notices,
        device=output.slide.device,
        arithmetic=made.arithmetic if made else None,
        stages=dict(stream.seconds),
    )


def _publish(folder: Path, output: Output) -> None:
    """The log first, so that an image under its final name always has its own."""
    path = output.path
    if path.exists() or path.is_symlink():
        path.rename(folder / "replaced")
    if output.provenance and not output.format.is_folder:
        log_in(folder, output.format).replace(output.log)
    (folder / IMAGE).replace(path)
    sync(path.absolute().parent)
    clear(folder)
