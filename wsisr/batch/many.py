"""Many slides: finds them, names their outputs and runs them, here or on a cluster."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wsisr.batch.jobs import Job, Result, Watcher
from wsisr.batch.naming import as_paths, check_store, in_shard, is_single_output, name_in_folder
from wsisr.batch.options import Options
from wsisr.batch.supervisor import Supervisor
from wsisr.errors import OutputError, SlideError, UsageError

if TYPE_CHECKING:
    from wsisr.batch.discovery import Found

FORMATS = ("ome.tiff", "ome.zarr")


def upscale_batch(
    inputs: str | Path | Iterable[str | Path],
    output: str | Path,
    *,
    format: str = FORMATS[0],
    shard: tuple[int, int] | None = None,
    scheduler: str | None = None,
    watch: Watcher = lambda _: None,
    notify: Callable[[str], None] = lambda _: None,
    counted: Callable[[int], None] = lambda _: None,
    **options: Any,
) -> Generator[Result, None, None]:
    """Upscales every slide among `inputs`, and yields each result as it comes, failures too.

    `notify` hears what is passed over, and `counted` how many results there will be.
    """
    settings, output = Options(**options), Path(output)
    single = is_single_output(output)
    if format not in FORMATS:
        raise UsageError(f"the format must be {' or '.join(FORMATS)}, not {format!r}")
    if shard and not (shard[1] > 0 and 0 <= shard[0] <= shard[1]):
        raise UsageError(f"there is no shard {shard[0]} of {shard[1]}")
    if not single and output.exists() and not output.is_dir():
        raise OutputError(f"{output} is a file, not a folder")
    with ExitStack() as stack:
        local = None if scheduler else stack.enter_context(closing(Supervisor(settings)))
        from wsisr.models.checkpoint import read_checkpoint

        read_checkpoint(settings.model)
        slides = _slides(as_paths(inputs), single, notify)
        slides = [found for found in slides if not shard or in_shard(found.relative, *shard)]
        counted(len(slides))
        yield from (Result(found.path, None, "failed", error=found.error) for found in slides if found.error)
        jobs = [
            Job(found.path, output, settings) if single else _in_folder(found, output, format, settings)
            for found in slides
            if not found.error
        ]
        if local:
            yield from local.run(jobs, watch)
        elif scheduler:
            from wsisr.batch.cluster import run_on_cluster

            yield from run_on_cluster(jobs, scheduler)


def tile(source: str | Path, store: str | Path, *, watch: Watcher = lambda _: None, **options: Any) -> Result:
    """Keeps a slide's pixels, losslessly, as an OME-Zarr that stands for it."""
    settings = Options(model="bicubic", **options)
    with closing(Supervisor(settings)) as supervisor:
        (result,) = supervisor.run(
            [Job(Path(source), check_store(Path(store)), settings, only_tile=True)], watch
        )
    if result.error:
        raise SlideError(result.error)
    return result


def _slides(inputs: Sequence[Path], single: bool, notify: Callable[[str], None]) -> list[Found]:
    from wsisr.batch.discovery import discover

    if not inputs:
        raise SlideError("no inputs were given")
    everything = list(discover(inputs))
    slides = [found for found in everything if not found.passed_over]
    if single and len(slides) > 1:
        raise UsageError(f"there are {len(slides)} slides, so the output must be a folder")
    if single and not slides and len(everything) == 1:
        return [replace(everything[0], error=f"{everything[0].path}: {everything[0].passed_over}")]
    running = {found.path for found in slides}
    for found in everything:
        if found.path not in running:
            notify(f"passed over {found.path}: {found.passed_over}")
    # A lone file that is no slide is not an error, because `find | xargs` hands those over too.
    if not slides and (single or any(path.is_dir() for path in inputs)):
        raise SlideError(f"no slides were found in {', '.join(map(str, inputs))}")
    return slides


def _in_folder(found: Found, folder: Path, ending: str, options: Options) -> Job:
    name = name_in_folder(found.path, found.relative, options.scan)
    if options.store:
        options = replace(options, store=Path(options.store) / f"{name}.store.ome.zarr")
    return Job(found.path, folder / f"{name}.{ending}", options, in_folder=True)
