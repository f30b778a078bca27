"""The output formats. Naming them imports none."""

from __future__ import annotations

import pkgutil
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from wsisr.writing.formats.base import OutputFormat

FORMATS = {
    "ome.tiff": "wsisr.writing.formats.ome_tiff.format:OmeTiff",
    "ome.zarr": "wsisr.writing.formats.ome_zarr:OmeZarr",
}
DEFAULT_FORMAT = "ome.tiff"
STORE_FORMAT = "ome.zarr"
"""A store may have any name, so this is also the format of a path with none of the endings."""


def format_named(name: str) -> OutputFormat:
    return pkgutil.resolve_name(FORMATS[name])()


def all_formats() -> list[OutputFormat]:
    return list(map(format_named, FORMATS))


def format_of(path: Path) -> OutputFormat:
    return next((each for each in all_formats() if each.ending_of(path)), None) or format_named(STORE_FORMAT)
