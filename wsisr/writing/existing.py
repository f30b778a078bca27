"""Decides what to do about files that already stand where an output is to go."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from wsisr import omezarr
from wsisr.batch.jobs import Job
from wsisr.errors import OutputError
from wsisr.records import Provenance
from wsisr.upscaled.plan import Plan
from wsisr.writing.action_log import NAME, TIFF_ENDING, log_of, read_header
from wsisr.writing.finished import read_provenance

HINT = "--overwrite replaces it"
_ZARR_FILES = {"zarr.json", ".zattrs", ".zgroup", ".DS_Store", NAME}


def is_done(job: Job, plan: Plan) -> bool:
    """True if the output is there already, False if it may be written, and an error otherwise."""
    output, options = job.output, job.options
    _protect_input(job)
    present = any(output.iterdir()) if output.is_dir() else os.path.lexists(output)
    if output.is_dir() and not plan.image.is_zarr:
        raise OutputError(f"{output} is a folder")
    if plan.provenance and not plan.image.is_zarr:
        _protect_log(job, plan.provenance, present)
    if not present:
        return False
    own, difference = _compare(job, plan.provenance) if plan.provenance else _compare_store(job, plan)
    if not difference and not options.overwrite:
        return True
    if output.is_dir() and not _holds_only_ours(output):
        raise OutputError(f"{output} is a folder that holds other files, which wsisr never replaces")
    if not own and job.in_folder:
        raise OutputError(f"{difference}, so it is never replaced; move it away first")
    if options.overwrite or (options.update and own):
        return False
    raise OutputError(f"{difference}; {HINT}")


def _compare(job: Job, wanted: Provenance) -> tuple[bool, str]:
    """Whether the output came from this source, and how it differs from the one wanted."""
    output = job.output
    try:
        found = read_provenance(output)
    except OutputError as error:
        return False, str(error)
    if found.fingerprint != wanted.fingerprint:
        return False, f"{output} came from another source"
    if differences := found.differences(wanted):
        return True, f"{output} exists and was made with {'; '.join(differences)}"
    if not _logs(log_of(output), wanted):
        return True, f"{output} exists, but its action log is missing or is another run's"
    return True, ""


def _compare_store(job: Job, plan: Plan) -> tuple[bool, str]:
    stored, wanted = omezarr.read_attributes(job.output) or {}, plan.image.metadata
    if any(stored.get(key) != wanted[key] for key in ("kind", "fingerprint")):
        return False, f"{job.output} is not a store of this source"
    # A store that an upscale keeps on its way needs only the right pixels.
    if not job.in_folder and any(stored.get(key) != wanted[key] for key in ("mpp", "zarr_version")):
        return True, f"{job.output} exists with another pixel size or Zarr version"
    return True, ""


def _holds_only_ours(folder: Path) -> bool:
    """Viewers add labels and annotations to an OME-Zarr."""
    ours = (entry.name.isdecimal() or entry.name in _ZARR_FILES for entry in folder.iterdir())
    return omezarr.read_attributes(folder) is not None and all(ours)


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
