"""Decides what to do about files that already stand where an output is to go."""

import os
from dataclasses import replace
from typing import NamedTuple

from wsisr import omezarr
from wsisr.errors import NewerFormatError, OutputError
from wsisr.geometry import Region
from wsisr.models.checkpoint import DEFAULT_BLUR
from wsisr.models.registry import EARLIER_WEIGHTS
from wsisr.provenance import Provenance
from wsisr.records import OLDER_WEIGHTS
from wsisr.writing.action_log import header_of
from wsisr.writing.finished import read_metadata, read_provenance
from wsisr.writing.formats.registry import all_formats
from wsisr.writing.options import USUAL_QUALITY
from wsisr.writing.output import Output
from wsisr.writing.seals import damaged_part, is_sound_store

HINT = "--overwrite replaces it"
DAMAGED = "is damaged, or was changed after it was written"


class Done(NamedTuple):
    notices: tuple[str, ...]
    filled: tuple[Region, ...]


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
    own, difference, earlier, filled = _compare(output, wanted) if wanted else _compare_store(output)
    if not difference and not options.overwrite and not (earlier and options.update):
        return Done((OLDER_WEIGHTS,) * earlier, filled)
    if path.is_dir() and not output.format.holds_only_ours(path):
        raise OutputError(f"{path} is a folder that holds other files, which wsisr never replaces")
    if not own and output.in_folder:
        raise OutputError(f"{difference}, so it is never replaced; move it away first")
    if options.overwrite or (options.update and own):
        return None
    raise OutputError(f"{difference}; {'--update or ' * (own and bool(wanted))}{HINT}")


class _Found(NamedTuple):
    own: bool
    """Whether what is there came from this source."""
    difference: str = ""
    """From what is wanted."""
    earlier: bool = False
    """Whether an earlier release made it, with the weights that it shipped under the same name."""
    filled: tuple[Region, ...] = ()


def _compare(output: Output, wanted: Provenance) -> _Found:
    path, identity, header = output.path, output.slide.source.identity, header_of(output.log)
    try:
        found = read_provenance(path)
    except OutputError as error:
        is_logged = header and identity.agrees(header.provenance.fingerprint, header.provenance.digest)
        if is_logged and output.format.is_wreck(path) and not isinstance(error, NewerFormatError):
            return _Found(True, f"{path} {DAMAGED}")
        return _Found(False, str(error))
    if not identity.agrees(found.fingerprint, found.digest):
        return _Found(False, f"{path} came from another source, or from this one before it was changed")
    wanted = replace(wanted, fingerprint=identity.fingerprint)
    if earlier := EARLIER_WEIGHTS.get(found.model_sha256) == found.model == wanted.model:
        blur = DEFAULT_BLUR if wanted.stated_blur is None else wanted.stated_blur
        wanted = replace(wanted, model_sha256=found.model_sha256, blur=blur, measures=None)
    # Any release's default will do.
    if output.options.follows_source and (found.steps or found.quality == USUAL_QUALITY):
        wanted = replace(wanted, compression=found.compression, quality=found.quality)
    if differences := found.differences(wanted):
        return _Found(True, f"{path} exists and was made with {'; '.join(differences)}")
    if not header or header.provenance != found:
        return _Found(True, f"{path} exists, but its action log is missing, damaged or another run's")
    if not output.options.overwrite and (part := damaged_part(path, output.format, header)):
        return _Found(True, f"{part} {DAMAGED}")
    return _Found(True, earlier=earlier, filled=header.filled)


def _compare_store(output: Output) -> _Found:
    stored, wanted, identity = read_metadata(output.path), output.spec.metadata, output.slide.identity
    if not stored and output.format.is_wreck(output.path) and not output.log.exists():
        return _Found(True, f"{output.path} {DAMAGED}")
    if stored.get("kind") != "store" or not identity.agrees(stored.get("fingerprint"), stored.get("digest")):
        return _Found(False, f"{output.path} is not a store of this source as it is now")
    if not output.options.overwrite and not is_sound_store(output.path, output.format):
        return _Found(True, f"{output.path} {DAMAGED}")
    if stored.get("orientation") != wanted["orientation"]:
        return _Found(True, f"{output.path} exists, but was not turned upright")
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
    header = header_of(log)
    if not os.path.lexists(log) or (header and not header.provenance.differences(wanted)):
        return
    stem = output.format.stem_of(path)
    for ending in (ending for each in all_formats() if not each.is_folder for ending in each.endings):
        twin = path.with_name(stem + ending)
        if twin.exists() and not (present and twin.samefile(path)):
            raise OutputError(f"{log} belongs to {twin.name}; choose another name for the output")
    # One of this source was left behind when its image was deleted.
    if not (
        present
        or output.options.overwrite
        or (header and header.provenance.fingerprint == wanted.fingerprint)
    ):
        raise OutputError(f"{log} exists; {HINT}")
