"""Scanners' own formats, through OpenSlide."""

import threading
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from openslide import OpenSlide, OpenSlideError, OpenSlideUnsupportedFormatError

from wsisr.caching import PerProcess
from wsisr.geometry import Region, Size
from wsisr.records import Degradation, Pixels
from wsisr.slides import kinds
from wsisr.slides.base import Slide, SlideInfo
from wsisr.slides.failures import Refusal, corrupt_tile, slide_error
from wsisr.slides.files import FileStamps, fingerprint
from wsisr.slides.levels import Level
from wsisr.slides.readers import checks, jpeg, loss
from wsisr.slides.readers.icc import rgb_profile
from wsisr.slides.readers.pixel_format import PixelFormat

_NAMES = {"aperio": "Aperio SVS", "dicom": "DICOM", "mirax": "MIRAX", "zeiss": "Zeiss CZI"}
_USUAL_TILE = 256
_PIECE = Size(4096, 4096)
"""OpenSlide's result is copied several times on its way to RGB, so large reads go in pieces."""


class _Handle:
    """OpenSlide's, which one bad tile spoils for all threads, so that it has to be replaced."""

    def __init__(self, entry: Path) -> None:
        self.slide, self.replacing = OpenSlide(entry), threading.Lock()


class VendorSlide(Slide):
    def __init__(
        self, path: Path, scan: int | None, files: Sequence[Path], degradation: Degradation, *facts: object
    ) -> None:
        """OpenSlide is given the first of `files`. They and `facts` make the fingerprint."""
        self.path, self._entry, self.stamps = path, files[0].absolute(), FileStamps(files)
        self._handle = PerProcess(partial(_Handle, self._entry))
        try:
            handle = self._handle.get().slide
        except OpenSlideUnsupportedFormatError as error:
            raise Refusal("damaged, or a variant of its format that OpenSlide does not know") from error
        properties = dict(handle.properties)
        self._scanned = scanned = _scanned_bounds(properties, Size(*handle.dimensions))
        checks.check_size(scanned.size)
        checks.choose_scan([scanned.size], scan)
        background = bytes.fromhex(properties.get("openslide.background-color", "FFFFFF"))
        self._pixel_format = PixelFormat(alpha="straight", background=tuple(background))
        self._downsamples = handle.level_downsamples
        self.levels = [
            Level(self._area(level).size, _tile(properties, level)) for level in range(handle.level_count)
        ]
        checks.check_piece("a tile", self.levels[0].source_chunk, 4)
        claimed = (checks.micrometres(properties.get(f"openslide.mpp-{axis}")) for axis in "xy")
        mpp, notices = checks.pixel_size(*claimed)
        vendor = properties["openslide.vendor"]
        self.info = SlideInfo(
            format=_NAMES.get(vendor, vendor.title()),
            size=scanned.size,
            fingerprint=fingerprint(files, *facts),
            source_chunk=self.levels[0].source_chunk,
            mpp=mpp,
            objective_power=checks.objective_power(properties.get("openslide.objective-power")),
            degradation=degradation,
            offset=(scanned.x, scanned.y),
            icc=rgb_profile(handle.read_region((0, 0), 0, (0, 0)).info.get("icc_profile")),
            notices=notices,
        )

    def close(self) -> None:
        self._handle.get().slide.close()

    def _area(self, level: int) -> Region:
        """The scanned bounds in a level's own pixels."""
        x, y, width, height = (round(value / self._downsamples[level]) for value in self._scanned)
        return Region(x, y, max(1, width), max(1, height))

    def _read(self, region: Region, level: int) -> Pixels:
        pixels = np.empty((region.height, region.width, 3), np.uint8)
        for cell in region.cells(_PIECE):
            part = cell.clipped(region)
            try:
                pixels[part.within(region)] = self._pixels(self._handle.get().slide, level, part)
            except OpenSlideError:
                self._retry(level, part, pixels[part.within(region)])
        return pixels

    def _retry(self, level: int, region: Region, pixels: Pixels) -> None:
        """A private handle shows whether the bad tile was this thread's, and which it was."""
        area, private, shared = self._area(level), self._reopened(), self._handle.get()
        with shared.replacing:
            for cell in region.moved(area.x, area.y).cells(self.levels[level].source_chunk):
                tile = cell.clipped(area).moved(-area.x, -area.y)
                part = tile.clipped(region)
                try:
                    pixels[part.within(region)] = self._pixels(private, level, part)
                except OpenSlideError as error:
                    shared.slide = self._reopened()
                    raise corrupt_tile(self.path, tile, error) from error
            shared.slide = private  # The spoilt one closes itself when its last reader lets go.

    def _reopened(self) -> OpenSlide:
        try:
            return OpenSlide(self._entry)
        except OpenSlideError as error:
            raise slide_error(self.path, error) from error

    def _pixels(self, handle: OpenSlide, level: int, region: Region) -> Pixels:
        factor = self._downsamples[level]
        corner = self._scanned.x + round(region.x * factor), self._scanned.y + round(region.y * factor)
        image = handle.read_region(corner, level, region.size)
        if image.getchannel("A").getextrema() == (255, 255):
            return np.frombuffer(image.tobytes("raw", "RGB"), np.uint8).reshape(region.height, -1, 3)
        return self._pixel_format.to_rgb(np.asarray(image))


def open_vendor(path: Path, scan: int | None, plane: int) -> Slide:
    """The formats that are neither TIFF nor DICOM."""
    others, ending = kinds.companions(path), path.suffix.lower()
    if ending == ".ndpis":
        checks.check_plane({"C": len(others)})
        raise Refusal("only lists other files; open the .ndpi file itself")
    if ending == ".mrxs" and not others:
        raise Refusal("its MIRAX data folder, which has the same name without the ending, is missing")
    if ending in kinds.INDEX_ENDINGS:
        checks.check_plane({"Z": kinds.focal_planes(path)})
    try:
        return VendorSlide(path, scan, [path, *others], _first_jpeg(others))
    except OpenSlideError:
        if OpenSlide.detect_format(path) != "zeiss":
            raise
    from wsisr.slides.readers.czi import CziSlide

    return CziSlide(path, scan, plane)


def _first_jpeg(files: Sequence[Path]) -> Degradation:
    """The largest file of a MIRAX or VMS set holds level 0, with its first tile near the start."""
    if not files:
        return Degradation()
    with max(files, key=lambda file: file.stat().st_size).open("rb") as stream:
        data = stream.read(loss.HEADER_BYTES)
    start = data.find(jpeg.START, 0, 4096)
    return (start >= 0 and loss.degradation(data[start:])) or Degradation()


def _scanned_bounds(properties: Mapping[str, str], size: Size) -> Region:
    canvas = Region.of(size)
    named = zip(Region._fields, canvas, strict=True)
    return Region(*(int(properties.get(f"openslide.bounds-{name}", whole)) for name, whole in named))


def _tile(properties: Mapping[str, str], level: int) -> Size:
    keys = (f"openslide.level[{level}].tile-{side}" for side in Size._fields)
    return Size(*(int(properties.get(key, _USUAL_TILE)) for key in keys))
