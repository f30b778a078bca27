"""What kind of thing a path is, and which files belong together. No native decoder runs here."""

import os
import re
import stat
from enum import Enum, auto
from pathlib import Path

from wsisr import omezarr


class FileKind(Enum):
    TIFF = auto()
    PICTURE = auto()
    DICOM = auto()
    ZARR = auto()
    VENDOR = auto()
    """Not TIFF or DICOM, and for OpenSlide to try."""
    UNREADABLE = auto()
    """Meant to be a slide, by its ending, but empty, damaged or in a format with no reader."""
    FOLDER = auto()
    OTHER = auto()


PICTURE_ENDINGS = frozenset({".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".webp"})
TIFF_ENDINGS = frozenset({".tif", ".tiff", ".btf", ".tf2", ".tf8"})
INDEX_ENDINGS = frozenset({".vms", ".vmu", ".ndpis"})
"""Hamamatsu's text files, which list the files that hold the pixels."""

_VENDOR_ENDINGS = INDEX_ENDINGS | {".mrxs", ".svslide", ".czi"}
_SLIDE_ENDINGS = TIFF_ENDINGS | {".svs", ".ndpi", ".scn", ".bif", ".qptiff", ".avs", ".dcm", ".dicom"}
_NO_READER = {
    ".vsi": "Olympus VSI",
    ".oir": "Olympus OIR",
    ".isyntax": "Philips iSyntax",
    ".i2syntax": "Philips iSyntax",
    ".kfb": "KFBio KFB",
    ".sdpc": "Sqray SDPC",
    ".mds": "Motic MDS",
    ".mdsx": "Motic MDSX",
    ".tmap": "UNIC TMAP",
    ".zvi": "Zeiss ZVI",
    ".lif": "Leica LIF",
    ".nd2": "Nikon ND2",
    ".ims": "Imaris",
    ".afi": "Aperio fluorescence (AFI)",
    ".jp2": "JPEG 2000 outside a TIFF",
    ".jpx": "JPEG 2000 outside a TIFF",
}
SCAN_ENDINGS = _SLIDE_ENDINGS | _VENDOR_ENDINGS | set(_NO_READER)
SCANNERS_ENDINGS = SCAN_ENDINGS - TIFF_ENDINGS - {".dcm", ".dicom"}
"""Of files that are slides in their own right, and no part of a DICOM series or its previews."""

_TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_PICTURE_MAGIC = re.compile(
    rb"(?P<PNG>\x89PNG\r\n\x1a\n)|(?P<JPEG>\xff\xd8\xff)|(?P<WebP>RIFF.{4}WEBP)"
    rb"|(?P<BMP>BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0)",
    re.DOTALL,
)
_INDEX_BYTES = 1 << 20


def identify(path: Path) -> FileKind:
    """Goes by content, except for formats whose main file is only a preview or an index."""
    mode, ending = path.stat().st_mode, path.suffix.lower()
    if stat.S_ISDIR(mode):
        return FileKind.ZARR if ending == ".zarr" or omezarr.is_node(path) else FileKind.FOLDER
    if not stat.S_ISREG(mode):  # Opening a pipe would wait for ever.
        return FileKind.OTHER
    start = head(path, 132)
    if ending == ".mrxs":  # Itself a JPEG thumbnail.
        return FileKind.VENDOR
    if ending == ".vsi":  # Itself a TIFF of previews.
        return FileKind.UNREADABLE
    if start[128:] == b"DICM":  # Before TIFF: a DICOM file's preamble may be a TIFF header.
        return FileKind.DICOM
    if start.startswith(_TIFF_MAGIC):
        return FileKind.TIFF
    if _PICTURE_MAGIC.match(start):
        return FileKind.PICTURE
    if start.startswith(b"ZISRAWFILE") or (start and ending in _VENDOR_ENDINGS):
        return FileKind.VENDOR
    if ending in SCAN_ENDINGS or ending in PICTURE_ENDINGS:
        return FileKind.UNREADABLE
    return FileKind.OTHER


def picture_format(path: Path) -> str:
    """PNG, JPEG, WebP or BMP, for a file of `FileKind.PICTURE`."""
    match = _PICTURE_MAGIC.match(head(path, 32))
    return str(match and match.lastgroup)


def why_unreadable(path: Path) -> str:
    if not path.is_file():
        return "not a regular file"
    if not path.stat().st_size:
        return "the file is empty"
    if name := _NO_READER.get(path.suffix.lower()):
        return f"{name} is not supported; convert it to OME-TIFF with Bio-Formats or the vendor's software"
    return "not a slide or image in a known format, or its header is damaged"


def companions(path: Path) -> list[Path]:
    """The other files of a MIRAX or Hamamatsu set."""
    ending = path.suffix.lower()
    if ending == ".mrxs":
        return sorted(file for file in path.with_suffix("").glob("*") if _is_mirax_data(file))
    if ending not in INDEX_ENDINGS or not path.is_file():
        return []
    names = re.findall(rb"=[ \t]*([^\r\n/\0]{1,250}\.\w+)[ \t]*\r?$", head(path, _INDEX_BYTES), re.MULTILINE)
    return sorted(file for file in {path.parent / os.fsdecode(name) for name in names} if file.is_file())


def focal_planes(index: Path) -> int:
    """How many layers a VMS or VMU file lists."""
    layers = re.search(rb"^NoLayers\s*=\s*(\d+)", head(index, _INDEX_BYTES), re.MULTILINE)
    return int(layers[1]) if layers else 1


def mirax_file(folder: Path) -> Path | None:
    """The `.mrxs` file that `folder` holds the data of. The file may be missing."""
    if not folder.name or not (folder / "Slidedat.ini").is_file():
        return None
    names = [folder.with_name(folder.name + ending) for ending in (".mrxs", ".MRXS")]
    return next((name for name in names if name.exists()), names[0])


def _is_mirax_data(file: Path) -> bool:
    return file.suffix.lower() in (".dat", ".ini") and not file.name.startswith(".") and file.is_file()


def head(path: Path, count: int) -> bytes:
    with path.open("rb") as stream:
        return stream.read(count)
