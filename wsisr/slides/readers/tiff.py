"""TIFF, OME-TIFF, and the way to OpenSlide for the vendors' formats that are built on TIFF."""

import hashlib
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import numpy as np
from openslide import OpenSlide
from tifffile import COMPRESSION, PHOTOMETRIC, TiffFile, TiffPage

from wsisr.geometry import Region, Size
from wsisr.records import Pixels
from wsisr.slides.base import Slide, SlideInfo
from wsisr.slides.files import File, FileStamps, fingerprint
from wsisr.slides.levels import Level
from wsisr.slides.readers import checks, jpeg, tiff_scans
from wsisr.slides.readers.grid import Grid
from wsisr.slides.readers.icc import rgb_profile
from wsisr.slides.readers.tiff_pixels import TiffPixels, degradation
from wsisr.slides.readers.vendor import VendorSlide


class TiffSlide(Slide):
    def __init__(
        self, path: Path, info: SlideInfo, stamps: FileStamps, file: File, levels: Sequence[TiffPixels]
    ) -> None:
        self.path, self.info, self.stamps, self._file = path, info, stamps, file
        self._grids = [Grid(path, Level(each.size, each.source_chunk), each.decode) for each in levels]
        self.levels = [grid.level for grid in self._grids]

    def _read(self, region: Region, level: int) -> Pixels:
        return self._grids[level].read(region)

    def close(self) -> None:
        self._file.close()
        for grid in self._grids:
            grid.clear()


def open_tiff(path: Path, scan: int | None) -> Slide:
    stamps = FileStamps([path])
    is_vendors = OpenSlide.detect_format(path) not in (None, "generic-tiff")
    with ExitStack() as unused, TiffFile(path) as tiff:
        file = unused.enter_context(closing(File(path)))
        tiff_scans.check_complete(tiff)
        page = tiff.pages.first
        checks.check_size(Size(page.imagewidth, page.imagelength))
        if is_vendors or tiff.is_ndpi:
            slide = _open_vendors(path, scan, tiff, file)
            if not (tiff.is_svs and _decodes_as_openslide(page, slide.info)):
                return slide
            slide.close()
            info, levels = slide.info, _levels(file, tiff_scans.TiffImage(tiff.series[0]))
        else:
            info, levels = _describe(path, scan, tiff, file)
        unused.pop_all()
    return TiffSlide(path, info, stamps, file, levels)


def _describe(path: Path, scan: int | None, tiff: TiffFile, file: File) -> tuple[SlideInfo, list[TiffPixels]]:
    scans = tiff_scans.scans(tiff)
    index = checks.choose_scan([each.size for each in scans], scan)
    chosen = scans[index]
    levels = _levels(file, chosen)
    full, page = levels[0], chosen.levels()[0][0].aspage()
    mpp, notices = checks.pixel_size(*chosen.claimed_pixel_size())
    info = SlideInfo(
        format="OME-TIFF" if tiff.is_ome else "TIFF",
        size=full.size,
        fingerprint=fingerprint([path], index, _tile_lengths(page)),
        source_chunk=full.source_chunk,
        mpp=mpp,
        objective_power=checks.objective_power(chosen.objective),
        degradation=degradation(file, page),
        icc=rgb_profile(page.iccprofile),
        notices=notices + full.pixel_format.notices + chosen.notices,
    )
    return info, levels


def _levels(file: File, scan: tiff_scans.TiffImage) -> list[TiffPixels]:
    full, *reduced = scan.levels()
    levels = [TiffPixels(file, full, scan.bits)]
    for pages in reduced:
        with suppress(Exception):  # Reduced levels only make overviews quicker.
            levels.append(TiffPixels(file, pages, scan.bits))
    return levels


def _tile_lengths(page: TiffPage) -> str:
    """A change to any compressed tile is likely to show in these, wherever the sampled bytes lie."""
    return hashlib.sha256(np.array(page.databytecounts, "<u8").tobytes()).hexdigest()


def _open_vendors(path: Path, scan: int | None, tiff: TiffFile, file: File) -> Slide:
    tiff_scans.check_vendor_plane(tiff)
    # The scan is not always the first page: Leica and Ventana start with the macro picture.
    page = max((page.aspage() for page in tiff.pages), key=lambda page: page.size)
    # NDPI is one long JPEG, whose header tifffile keeps apart from the pieces.
    loss = jpeg.degradation(page.jpegheader) if page.jpegheader else degradation(file, page)
    # Version 1 of the fingerprint has the scan's index in it for these files, as for a plain TIFF.
    index = [0] if tiff.is_ome or not (tiff.is_ndpi or tiff.pages.first.is_tiled) else []
    return VendorSlide(path, scan, [path], loss, *index, _tile_lengths(page))


def _decodes_as_openslide(page: TiffPage, info: SlideInfo) -> bool:
    """The kinds of Aperio file for which the tests compare both readers pixel for pixel."""
    if info.size != (page.imagewidth, page.imagelength) or (page.shaped[-1], page.bitspersample) != (3, 8):
        return False
    if page.compression == COMPRESSION.JPEG:  # OpenSlide believes the tag, whatever the stream says.
        return (page.photometric == PHOTOMETRIC.RGB) == (info.degradation.coding == "rgb")
    return page.compression == COMPRESSION.APERIO_JP2000_RGB and info.degradation.coding != "subsampled"
