"""DICOM: which files make a slide. Only headers are parsed, in pure Python, so discovery can use this."""

import os
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import pydicom
from pydicom.uid import VLWholeSlideMicroscopyImageStorage

from wsisr.geometry import Size
from wsisr.slides import kinds
from wsisr.slides.failures import Refusal
from wsisr.slides.readers import checks
from wsisr.slides.readers.scans import COARSEST_SCAN_MPP

_SIDE_PICTURES = ("LABEL", "OVERVIEW", "THUMBNAIL", "LOCALIZER")
_OVERVIEW = "DICOM overview picture"
_GLASS_PROPORTIONS = 2.2
"""A picture that is longer than this may show the whole glass, with its label."""
_PREAMBLE = 132


class Instance(NamedTuple):
    path: Path
    series: str
    size: Size
    aside: str | None
    """What it is, if it is not a scan."""
    whole_slide: bool
    planes: dict[str, int]
    claimed_mpp: list[float | None]


def read_instance(path: Path) -> Instance:
    with path.open("rb") as stream:
        header = pydicom.dcmread(stream, stop_before_pixels=True)
        has_pixels = bool(stream.read(1))
    kind = header.get("SOPClassUID") or header.file_meta.MediaStorageSOPClassUID
    whole_slide = kind == VLWholeSlideMicroscopyImageStorage
    if whole_slide and not has_pixels:
        raise Refusal("the file is cut short: it ends before its pixels")
    flavours = header.get("ImageType") or ()
    aside = next((f"DICOM {name.lower()} picture" for name in _SIDE_PICTURES if name in flavours), None)
    if not whole_slide and "Image" not in kind.name and kind.name != kind:
        aside = "DICOM file that holds no image"
    size = Size(header.get("TotalPixelMatrixColumns") or 0, header.get("TotalPixelMatrixRows") or 0)
    planes = {"Z": header.get("TotalPixelMatrixFocalPlanes"), "C": header.get("NumberOfOpticalPaths")}
    mpp: list[float | None] = [None, None]
    with suppress(AttributeError, IndexError, TypeError, ValueError):
        down, across = header.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0].PixelSpacing
        mpp = [checks.micrometres(float(length), "mm") for length in (across, down)]
    series = str(header.get("SeriesInstanceUID") or path.name)
    return Instance(path, series, size, aside, whole_slide, {axis: n or 1 for axis, n in planes.items()}, mpp)


def scanned_with(named: Instance) -> list[Instance]:
    """The scanned instances of its series in its folder. The first, the largest, stands for them all."""
    names = {named.path.name, *_members(named.path.parent).get(named.series, ())}
    return _scanned(named.series, named.path.parent, names)


def read_folder(folder: Path) -> dict[str, list[Instance]]:
    """The same for each series."""
    found = {series: _scanned(series, folder, names) for series, names in sorted(_members(folder).items())}
    return {series: instances for series, instances in found.items() if instances}


def _scanned(series: str, folder: Path, names: Iterable[str]) -> list[Instance]:
    instances = []
    for name in sorted(names):
        with suppress(Exception):  # A damaged file is reported when it is opened itself.
            instances += [each for each in [read_instance(folder / name)] if each.series == series]
    if typed := [each for each in instances if not each.aside]:
        return sorted(typed, key=lambda each: -each.size.area)
    mistyped = [each._replace(aside=None) for each in instances if _is_mistyped_scan(each)]
    return mistyped if len(mistyped) == 1 else []


def _is_mistyped_scan(instance: Instance) -> bool:
    """Bio-Formats calls any image without levels an overview."""
    is_fine = 0 < (instance.claimed_mpp[0] or 0) <= COARSEST_SCAN_MPP
    is_glass = max(instance.size) >= _GLASS_PROPORTIONS * min(instance.size)
    return instance.aside == _OVERVIEW and is_fine and not is_glass


def _members(folder: Path) -> dict[str, list[str]]:
    """The names of each series' files. A file's series is read only once, however many slides are opened."""
    known, names = _known(folder.absolute()), defaultdict(list)
    for entry in os.scandir(folder):
        if (key := (entry.name, entry.inode())) not in known:
            with suppress(Exception):  # It may still be arriving, so it is tried again the next time.
                if kinds.identify(folder / entry.name) is kinds.FileKind.DICOM:
                    known[key] = read_instance(folder / entry.name).series
                elif entry.stat().st_size >= _PREAMBLE:
                    known[key] = ""
        if series := known.get(key):
            names[series].append(entry.name)
    return names


@lru_cache(16)
def _known(folder: Path) -> dict[tuple[str, int], str]:
    return {}
