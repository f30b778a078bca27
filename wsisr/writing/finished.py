"""Reads back what a finished output says of how it was made."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import Any

from wsisr import omezarr
from wsisr.errors import OutputError
from wsisr.records import OUTPUT_FORMAT, Provenance
from wsisr.writing.formats.ome_tiff.xml import metadata_of


def read_provenance(output: Path) -> Provenance:
    if not output.exists():
        raise OutputError(f"{output}: no such file or folder")
    metadata = _metadata(output)
    with suppress(KeyError, TypeError, ValueError):
        if metadata["format"] > OUTPUT_FORMAT:
            raise OutputError(
                f"{output}: format {metadata['format']} is newer than this wsisr reads; upgrade wsisr"
            )
        return Provenance.parse(metadata)
    raise OutputError(f"{output} is not an output of wsisr")


def _metadata(output: Path) -> dict[str, Any]:
    if not output.is_file():
        return omezarr.read_attributes(output) or {}
    from tifffile import TiffFile

    with suppress(Exception), TiffFile(output) as tiff:  # It may be any file at all.
        return metadata_of(tiff.pages.first.description)
    return {}
