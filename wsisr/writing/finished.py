"""Reads back what a finished output says of how it was made."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from wsisr.errors import NewerFormatError, OutputError
from wsisr.provenance import OUTPUT_FORMAT, Provenance
from wsisr.writing.formats.registry import all_formats, format_of


def log_of(output: Path) -> Path:
    return format_of(output).log_of(output)


def written_by_wsisr(path: Path) -> bool:
    return any(each.wrote(path) for each in all_formats())


def read_metadata(path: Path) -> dict[str, Any]:
    """Goes by content, whatever the path is named. Empty for anything that wsisr did not write."""
    return next(filter(None, (each.metadata(path) for each in all_formats())), {})


def is_store(path: Path) -> bool:
    return read_metadata(path).get("kind") == "store"


def read_provenance(output: Path) -> Provenance:
    if not output.exists():
        raise OutputError(f"{output}: no such file or folder")
    metadata = read_metadata(output)
    with suppress(KeyError, TypeError, ValueError):
        if metadata["format"] > OUTPUT_FORMAT:
            raise NewerFormatError(
                f"{output}: format {metadata['format']} is newer than this wsisr reads; upgrade wsisr"
            )
        return Provenance.parse(metadata)
    raise OutputError(f"{output} is not an output of wsisr, or is damaged")
