"""`wsisr.upscale`, `upscale_batch` and `tile`. Their keywords are named as the command line's options are."""

from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from pathlib import Path

from wsisr.batch.jobs import Job, JobOptions
from wsisr.batch.many import SlideBatch
from wsisr.batch.naming import as_paths, check_single_output, check_store
from wsisr.batch.supervisor import Supervisor
from wsisr.errors import SlideError
from wsisr.options import local_path
from wsisr.upscaled.options import PixelOptions
from wsisr.writing.formats.registry import DEFAULT_FORMAT
from wsisr.writing.options import WriteOptions
from wsisr.writing.results import OnProgress, Result, unwatched


def upscale(
    source: str | Path,
    output: str | Path,
    *,
    model: str | Path = PixelOptions.model,
    scale: int | None = None,
    target_mpp: float | None = None,
    region: tuple[int, int, int, int] | None = None,
    blur: float | None = None,
    mpp: float | None = None,
    scan: int | None = None,
    plane: int | None = None,
    patches: int | None = None,
    threshold: float = PixelOptions.threshold,
    srgb: bool = False,
    fill_corrupt: bool = False,
    force: bool = False,
    device: str = PixelOptions.device,
    precision: str = PixelOptions.precision,
    compression: str = WriteOptions.compression,
    quality: int | None = WriteOptions.quality,
    subifds_only: bool = False,
    zarr_version: str = WriteOptions.zarr_version,
    store: str | Path | None = None,
    overwrite: bool = False,
    update: bool = False,
    dry_run: bool = False,
    threads: int | None = None,
    scratch: str | Path | None = None,
    block: int = WriteOptions.block,
    watch: OnProgress = unwatched,
) -> Result:
    """Upscales one slide to an image and its action log, in this process."""
    job = Job(local_path(source), check_single_output(local_path(output)), JobOptions.among(locals()))
    from wsisr.batch.run import Runner

    with closing(Runner(job.options)) as runner:
        return runner.run(job, watch)


def upscale_batch(
    inputs: str | Path | Iterable[str | Path],
    output: str | Path,
    *,
    model: str | Path = PixelOptions.model,
    scale: int | None = None,
    target_mpp: float | None = None,
    region: tuple[int, int, int, int] | None = None,
    blur: float | None = None,
    mpp: float | None = None,
    scan: int | None = None,
    plane: int | None = None,
    patches: int | None = None,
    threshold: float = PixelOptions.threshold,
    srgb: bool = False,
    fill_corrupt: bool = False,
    force: bool = False,
    device: str = PixelOptions.device,
    precision: str = PixelOptions.precision,
    compression: str = WriteOptions.compression,
    quality: int | None = WriteOptions.quality,
    subifds_only: bool = False,
    zarr_version: str = WriteOptions.zarr_version,
    store: str | Path | None = None,
    overwrite: bool = False,
    update: bool = False,
    dry_run: bool = False,
    threads: int | None = None,
    scratch: str | Path | None = None,
    block: int = WriteOptions.block,
    watch: OnProgress = unwatched,
    format: str = DEFAULT_FORMAT,
    shard: tuple[int, int] | None = None,
    scheduler: str | None = None,
    notify: Callable[[str], None] = lambda _: None,
    passed_over: Callable[[Path, str], None] = lambda *_: None,
    counted: Callable[[int], None] = lambda _: None,
) -> Generator[Result]:
    """Upscales every slide among `inputs`, and yields each result as it comes, failures too.

    The call checks its arguments and finds the slides; the work is done as the results are taken.
    What is passed over goes to `notify` as a line, and to `passed_over` as a path and a reason. `counted`
    hears how many results there will be.
    """

    def pass_over(path: Path, reason: str) -> None:
        notify(f"passed over {path}: {reason}")
        passed_over(path, reason)

    batch = SlideBatch(as_paths(inputs), local_path(output), JobOptions.among(locals()), format, shard)
    return batch.start(scheduler, watch, pass_over, counted)


def tile(
    source: str | Path,
    store: str | Path,
    *,
    mpp: float | None = None,
    scan: int | None = None,
    plane: int | None = None,
    zarr_version: str = WriteOptions.zarr_version,
    overwrite: bool = False,
    threads: int | None = None,
    scratch: str | Path | None = None,
    block: int = WriteOptions.block,
    watch: OnProgress = unwatched,
) -> Result:
    """Keeps a slide's pixels, losslessly, as an OME-Zarr that stands for it."""
    options = JobOptions(
        PixelOptions("bicubic", mpp=mpp, scan=scan, plane=plane), WriteOptions.among(locals())
    )
    job = Job(local_path(source), check_store(local_path(store)), options, only_tile=True)
    with closing(Supervisor(options)) as supervisor:
        (result,) = supervisor.run([job], watch)
    if result.error:
        raise SlideError(result.error)
    return result
