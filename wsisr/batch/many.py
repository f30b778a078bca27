"""Many slides: finds them, names their outputs and runs them, here or on a cluster."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, cast

from wsisr.batch.jobs import Job, JobOptions
from wsisr.batch.naming import in_shard, is_single_output, name_in_folder, names_from
from wsisr.batch.supervisor import Supervisor
from wsisr.errors import OutputError, SlideError, UsageError
from wsisr.options import check_choice
from wsisr.writing.formats.registry import FORMATS, format_named
from wsisr.writing.results import OnProgress, Result

if TYPE_CHECKING:
    from wsisr.batch.discovery import Found

UNREAD = (
    "wsisr.upscale_batch did nothing, because its results were never taken; loop over them, or use list()"
)
IF_A_LIST = "if it lists slides, give - as the input, and their paths on standard input"
LEFT_BEHIND = "{} is of another file that lay at this path; delete it if that was this slide before an edit"


@dataclass(frozen=True)
class SlideBatch:
    inputs: Sequence[Path]
    output: Path
    options: JobOptions
    format: str
    shard: tuple[int, int] | None

    def __post_init__(self) -> None:
        check_choice("the format", self.format, FORMATS)
        if self.shard and not (self.shard[1] > 0 and 0 <= self.shard[0] <= self.shard[1]):
            raise UsageError(f"there is no shard {self.shard[0]} of {self.shard[1]}")

    def start(
        self,
        scheduler: str | None,
        watch: OnProgress,
        passed_over: Callable[[Path, str], None],
        counted: Callable[[int], None],
    ) -> Generator[Result]:
        """Raises at once whatever is wrong with the batch as a whole."""

        def results() -> Generator[Result | None]:
            with ExitStack() as stack:
                local = None if scheduler else stack.enter_context(closing(Supervisor(self.options)))
                jobs, failures = self._jobs(passed_over)
                counted(len(jobs) + len(failures))
                try:
                    yield None
                except GeneratorExit:
                    warnings.warn(UNREAD, RuntimeWarning, stacklevel=2)
                    raise
                yield from failures
                if local:
                    yield from _reviewed(local.run(jobs, watch), jobs)
                elif scheduler:
                    from wsisr.batch.cluster import run_on_cluster

                    yield from _reviewed(run_on_cluster(jobs, scheduler), jobs)

        next(checked := results())
        return cast("Generator[Result]", checked)

    def _jobs(self, passed_over: Callable[[Path, str], None]) -> tuple[list[Job], list[Result]]:
        """And a result for each input that cannot even be looked at."""
        from wsisr.models.checkpoint import read_checkpoint

        single = is_single_output(self.output)
        if not single and self.output.exists() and not self.output.is_dir():
            raise OutputError(f"{self.output} is a file, not a folder")
        read_checkpoint(self.options.pixels.model)
        slides = list(filter(self._is_ours, self._slides(single, passed_over)))
        jobs = [
            Job(found.path, self.output, self.options) if single else self._in_folder(found)
            for found in slides
            if not found.error
        ]
        return jobs, [
            Result(found.path, None, "failed", error=found.error) for found in slides if found.error
        ]

    def _in_folder(self, found: Found) -> Job:
        name = name_in_folder(found.path, found.relative, self.options.pixels.scan, self.options.pixels.plane)
        output = self.output / f"{name}{format_named(self.format).endings[0]}"
        return Job(found.path, output, self.options, self.output)

    def _is_ours(self, found: Found) -> bool:
        return not self.shard or in_shard(found.relative, *self.shard)

    def _slides(self, single: bool, passed_over: Callable[[Path, str], None]) -> list[Found]:
        from wsisr.batch.discovery import LIST, NO_IMAGE, discover

        if not self.inputs:
            raise SlideError("no inputs were given")
        everything = discover(self.inputs, look_beside=not single)
        slides = [found for found in everything if not found.passed_over]
        if single and len(slides) > 1:
            raise UsageError(f"there are {len(slides)} slides, so the output must be a folder")
        if single and not slides and len(everything) == 1:
            return [replace(everything[0], error=f"{everything[0].path}: {everything[0].passed_over}")]
        errors = {LIST: LIST, NO_IMAGE: f"{NO_IMAGE}; {IF_A_LIST}"}
        if not slides:
            slides = [
                replace(found, error=f"{found.path}: {errors[found.passed_over]}")
                for found in everything
                if found.named and found.passed_over in errors
            ]
            failed = {found.path for found in slides}
            everything = [found for found in everything if found.path not in failed]
        for found in filter(self._is_ours, everything):
            if found.passed_over:
                passed_over(found.path, found.passed_over)
        # A lone label or output is not an error, because `find | xargs` hands those over too.
        if not slides and (single or any(path.is_dir() for path in self.inputs)):
            raise SlideError(f"no slides were found in {', '.join(map(str, self.inputs))}")
        return slides


def _reviewed(results: Iterable[Result], jobs: Sequence[Job]) -> Iterator[Result]:
    """With what no single job can tell: that a copy is planned already, or an output may be stale."""
    named, planned = {job.input: job.output for job in jobs if job.folder}, set[Path | None]()
    for result in results:
        if result.status == "planned":
            if result.output in planned:
                result = replace(result, status="skipped", bytes_needed=None)
            planned.add(result.output)
        if not result.error and (first := named.get(result.input)):
            others = [each for each in takewhile(Path.exists, names_from(first)) if each != result.output]
            result = replace(result, notices=(*result.notices, *map(LEFT_BEHIND.format, others[-1:])))
        yield result
