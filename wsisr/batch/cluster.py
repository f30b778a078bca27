"""Spreads jobs over a Dask cluster whose workers see the same files."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import count
from pathlib import Path
from typing import NamedTuple

from wsisr.batch.jobs import Job, JobOptions
from wsisr.batch.supervisor import Supervisor
from wsisr.errors import UsageError, WsisrError
from wsisr.models.registry import SHIPPED
from wsisr.writing.results import Result, unwatched

CONNECT_SECONDS = 15

# A Dask worker keeps one supervisor between tasks, so that the model is loaded once for a batch.
_supervisors: dict[str, Supervisor] = {}
_lock = threading.Lock()


def run_on_cluster(jobs: Sequence[Job], address: str) -> Iterator[Result]:
    try:
        from distributed import Client, as_completed
    except ImportError as error:
        raise UsageError("--scheduler needs Dask: install wsisr with its `cluster` extra") from error
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise WsisrError(f"no Dask scheduler answers at {address}") from error
    with client:
        futures = {client.submit(_run_remote, _portable(job), client.id, pure=False): job for job in jobs}
        for future in as_completed(futures, loop=client.loop):
            job = futures.pop(future)
            try:
                yield _as_given(future.result(), job)
            except Exception as error:  # Dask passes on whatever ended the task, its worker or the scheduler.
                yield Result(job.input, job.output, "failed", error=f"{job.input}: on the cluster: {error!r}")
            future.release()  # Or Dask would redo it when the worker that holds the result dies.


def _portable(job: Job) -> Job:
    """Workers have other working directories."""
    pixels, writing, store = job.options.pixels, job.options.writing, job.options.store
    model = pixels.model if pixels.model in SHIPPED else Path(pixels.model).absolute()
    writing = replace(writing, scratch=writing.scratch and writing.scratch.absolute())
    options = JobOptions(replace(pixels, model=model), writing, store and store.absolute())
    return Job(job.input.absolute(), job.output.absolute(), options, job.folder and job.folder.absolute())


def _as_given(result: Result, job: Job) -> Result:
    output = job.output
    if job.folder and result.output:
        output = job.folder / result.output.relative_to(job.folder.absolute())
    return replace(result, input=job.input, output=output)


def _run_remote(job: Job, batch: str) -> Result:
    with _lock:
        if batch not in _supervisors:
            while _supervisors:
                _supervisors.popitem()[1].close()
            _supervisors[batch] = Supervisor(job.options, _slot().number)
        try:
            (result,) = _supervisors[batch].run([job], unwatched)
        except UsageError:
            _supervisors.pop(batch).close()
            raise
    return result


class _Slot(NamedTuple):
    number: int
    claim: object
    """The scheduler frees the number soon after this is gone, with its worker."""


@cache
def _slot() -> _Slot:
    """The lowest that no other worker on this host has, however late this one joined."""
    from distributed import Lock, get_worker

    host = get_worker().address.rpartition(":")[0]
    slots = ((number, Lock(f"wsisr {host} {number}")) for number in count())
    return next(_Slot(number, claim) for number, claim in slots if claim.acquire(blocking=False))
