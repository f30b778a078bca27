"""Decides what to do about files that already stand where an output is to go."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from wsisr import omezarr
from wsisr.errors import OutputError
from wsisr.models.checkpoint import DEFAULT_BLUR
from wsisr.models.registry import EARLIER_WEIGHTS
from wsisr.provenance import Provenance
from wsisr.records import OLDER_WEIGHTS
from wsisr.writing.action_log import read_header
from wsisr.writing.finished import read_metadata, read_provenance
from wsisr.writing.formats.registry import all_formats
from wsisr.writing.output import Output

HINT = "--overwrite replaces it"


class Done(NamedTuple):
    notices: tuple[str, ...]


def done_already(output: Output) -> Done | None:
    """None if the output may be written. It is an error if it neither may be nor is done."""
    path, options, wanted = output.path, output.options, output.provenance
    _protect_input(output)
    present = any(path.iterdir()) if path.is_dir() else os.path.lexists(path)
    if path.is_dir() and not output.format.is_folder:
        raise OutputError(f"{path} is a folder")
    if wanted and not output.format.is_folder:
        _protect_log(output, wanted, present)
    if not present:
        return None
    own, difference, earlier = _compare(output, wanted) if wanted else _compare_store(output)
    if not difference and not options.overwrite and not (earlier and options.update):
        return Done((OLDER_WEIGHTS,) * earlier)
    if path.is_dir() and not output.format.holds_only_ours(path):
        raise OutputError(f"{path} is a folder that holds other files, which wsisr never replaces")
    if not own and output.in_folder:
        raise OutputError(f"{difference}, so it is never replaced; move it away first")
    if options.overwrite or (options.update and own):
        return None
    raise OutputError(f"{difference}; {HINT}")


class _Found(NamedTuple):
    own: bool
    """Whether what is there came from this source."""
    difference: str = ""
    """From what is wanted."""
    earlier: bool = False
    """Whether an earlier release made it, with the weights that it shipped under the same name."""


def _compare(output: Output, wanted: Provenance) -> _Found:
    path = output.path
    try:
        found = read_provenance(path)
    except OutputError as error:
        return _Found(False, str(error))
    if found.fingerprint != wanted.fingerprint:
        return _Found(False, f"{path} came from another source")
    if earlier := EARLIER_WEIGHTS.get(found.model_sha256) == found.model == wanted.model:
        blur = DEFAULT_BLUR if wanted.stated_blur is None else wanted.stated_blur
        wanted = replace(wanted, model_sha256=found.model_sha256, blur=blur, measures=None)
    if differences := found.differences(wanted):
        return _Found(True, f"{path} exists and was made with {'; '.join(differences)}")
    if not _logs(output.log, wanted):
        return _Found(True, f"{path} exists, but its action log is missing or is another run's")
    return _Found(True, earlier=earlier)


def _compare_store(output: Output) -> _Found:
    stored, wanted = read_metadata(output.path), output.spec.metadata
    if any(stored.get(key) != wanted[key] for key in ("kind", "fingerprint")):
        return _Found(False, f"{output.path} is not a store of this source")
    # A store that an upscale keeps on its way needs only the right pixels.
    if not output.in_folder and any(stored.get(key) != wanted[key] for key in ("mpp", "zarr_version")):
        return _Found(True, f"{output.path} exists with another pixel size or Zarr version")
    return _Found(True)


def _protect_input(output: Output) -> None:
    source = output.slide.path.resolve()
    for path in (output.path, output.log):
        nested = source.is_relative_to(path.resolve()) or (
            omezarr.is_node(source) and path.resolve().is_relative_to(source)
        )
        if nested or (path.exists() and path.samefile(source)):
            raise OutputError(f"{path} would replace or change the input, which wsisr never does")


def _protect_log(output: Output, wanted: Provenance, present: bool) -> None:
    path, log = output.path, output.log
    if log.is_dir():
        raise OutputError(f"{log} is a folder")
    if not os.path.lexists(log) or _logs(log, wanted):
        return
    stem = output.format.stem_of(path)
    for ending in (ending for each in all_formats() if not each.is_folder for ending in each.endings):
        twin = path.with_name(stem + ending)
        if twin.exists() and not (present and twin.samefile(path)):
            raise OutputError(f"{log} belongs to {twin.name}; choose another name for the output")
    if present or output.options.overwrite:
        return
    with suppress(OutputError):
        if read_header(log).fingerprint == wanted.fingerprint:  # Left behind when its image was deleted.
            return
    raise OutputError(f"{log} exists; {HINT}")


def _logs(log: Path, wanted: Provenance) -> bool:
    with suppress(OutputError):
        return not read_header(log).differences(wanted)
    return False
