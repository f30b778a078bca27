"""DICOM: which files make a slide. Only headers are parsed here; OpenSlide decodes the pixels."""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pydicom
from pydicom.uid import VLWholeSlideMicroscopyImageStorage

from wsisr.geometry import Size
from wsisr.records import Degradation
from wsisr.slides import kinds
from wsisr.slides.base import Slide
from wsisr.slides.failures import Refusal
from wsisr.slides.readers import checks, loss

_SIDE_PICTURES = ("LABEL", "OVERVIEW", "THUMBNAIL", "LOCALIZER")
_ITEM = b"\xfe\xff\x00\xe0"
_PIXEL_DATA_HEADER = 12


class Instance(NamedTuple):
    path: Path
    series: str
    size: Size
    aside: str | None
    """What it is, if it is not a scan."""
    whole_slide: bool
    planes: dict[str, int]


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
    series = str(header.get("SeriesInstanceUID") or path.name)
    return Instance(path, series, size, aside, whole_slide, {axis: n or 1 for axis, n in planes.items()})


def read_folder(folder: Path) -> dict[str, list[Instance]]:
    """The scanned instances of each series in a folder. The first of each, its largest, stands for it."""
    series = defaultdict(list)
    for path in sorted(folder.iterdir()):
        with suppress(Exception):  # A damaged file is reported when it is opened itself.
            if kinds.identify(path) is kinds.FileKind.DICOM and not (instance := read_instance(path)).aside:
                series[instance.series].append(instance)
    return {uid: sorted(series[uid], key=lambda instance: -instance.size.area) for uid in sorted(series)}


def open_dicom(path: Path, scan: int | None) -> Slide:
    """From any file of a series, or from a folder, whose series are its scans."""
    from wsisr.slides.readers.vendor import VendorSlide

    if path.is_dir():
        found = list(read_folder(path).values())
        if not found:
            raise Refusal("a folder, but not an OME-Zarr or DICOM slide")
        if others := [file.name for file in path.iterdir() if file.suffix.lower() in kinds.SCANNERS_ENDINGS]:
            raise Refusal(f"a folder of several slides, such as {min(others)}; name one of them")
    else:
        named = read_instance(path)
        found = [read_folder(path.parent).get(named.series, [])]
        if not found[0]:
            raise Refusal(f"a {named.aside}, with no scan of its series beside it")
    levels = found[checks.choose_scan([series[0].size for series in found], scan)]
    full = levels[0]
    if not full.whole_slide:
        raise Refusal("a DICOM image, but not of the whole-slide microscopy class")
    checks.check_plane(full.planes)
    return VendorSlide(path, None, [level.path for level in levels], _degradation(full.path))


def _degradation(path: Path) -> Degradation:
    with path.open("rb") as stream:
        header = pydicom.dcmread(stream, stop_before_pixels=True)
        stream.seek(_PIXEL_DATA_HEADER, 1)
        offsets = stream.read(8)
        if not offsets.startswith(_ITEM):  # Not compressed.
            return Degradation()
        stream.seek(int.from_bytes(offsets[4:], "little") + 8, 1)
        frame = stream.read(loss.HEADER_BYTES)
    return loss.degradation(frame, tagged_rgb=header.PhotometricInterpretation == "RGB") or Degradation()
