"""Decides what to do about files that already stand where an output is to go."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from wsisr import omezarr
from wsisr.errors import OutputError
from wsisr.outputs.action_log import TIFF_ENDING, log_of, read_header
from wsisr.outputs.finished import read_provenance
from wsisr.pipeline.jobs import Job
from wsisr.pipeline.plan import Plan
from wsisr.records import Provenance

HINT = "--overwrite replaces it"


def is_done(job: Job, plan: Plan) -> bool:
    """True if the output is there already, False if it may be written, and an error otherwise."""
    output, overwrite = job.output, job.options.overwrite
    _protect_input(job)
    if output.is_dir() and not plan.image.is_zarr:
        raise OutputError(f"{output} is a folder")
    if output.is_dir() and any(output.iterdir()) and not omezarr.is_node(output):
        raise OutputError(f"{output} is a folder that holds other files, which wsisr never replaces")
    present = any(output.iterdir()) if output.is_dir() else os.path.lexists(output)
    if plan.provenance is None:
        stored = omezarr.read_attributes(output) or {}
        same = all(stored.get(key) == plan.image.metadata[key] for key in ("kind", "fingerprint"))
        if present and not same and not (overwrite and not job.in_folder):
            hint = "" if job.in_folder else f"; {HINT}"
            raise OutputError(f"{output} exists and is not a store of this source{hint}")
        return same and not overwrite
    if not plan.image.is_zarr:
        _protect_log(job, plan.provenance, present)
    if not present or (overwrite and not job.in_folder):
        return False
    try:
        found = read_provenance(output)
    except OutputError as error:
        raise OutputError(f"{error}; {'move it away first' if job.in_folder else HINT}") from error
    if job.in_folder and found.fingerprint != plan.provenance.fingerprint:
        raise OutputError(f"{output} came from another source, so it is never replaced; move it away first")
    if overwrite:
        return False
    if found.fingerprint != plan.provenance.fingerprint:
        raise OutputError(f"{output} exists and came from another source; {HINT}")
    if differences := found.differences(plan.provenance):
        raise OutputError(f"{output} exists and was made with {'; '.join(differences)}; {HINT}")
    if not _logs(log_of(output), plan.provenance):
        raise OutputError(f"{output} exists, but its action log is missing or is another run's; {HINT}")
    return True


def _protect_input(job: Job) -> None:
    source = job.input.resolve()
    for path in (job.output, log_of(job.output)):
        nested = source.is_relative_to(path.resolve()) or (
            omezarr.is_node(source) and path.resolve().is_relative_to(source)
        )
        if nested or (path.exists() and path.samefile(source)):
            raise OutputError(f"{path} would replace or change the input, which wsisr never does")


def _protect_log(job: Job, wanted: Provenance, present: bool) -> None:
    log = log_of(job.output)
    if log.is_dir():
        raise OutputError(f"{log} is a folder")
    if not os.path.lexists(log) or _logs(log, wanted):
        return
    for ending in (".ome.tif", ".ome.tiff"):
        twin = job.output.with_name(TIFF_ENDING.sub(ending, job.output.name))
        if twin.exists() and not (present and twin.samefile(job.output)):
            raise OutputError(f"{log} belongs to {twin.name}; choose another name for the output")
    if present or job.options.overwrite:
        return
    with suppress(OutputError):
        if read_header(log).fingerprint == wanted.fingerprint:  # Left behind when its image was deleted.
            return
    raise OutputError(f"{log} exists; {HINT}")


def _logs(log: Path, wanted: Provenance) -> bool:
    with suppress(OutputError):
        return not read_header(log).differences(wanted)
    return False
