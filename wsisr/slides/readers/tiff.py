"""TIFF, OME-TIFF, and the way to OpenSlide for the vendors' formats that are built on TIFF."""

import hashlib
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from openslide import OpenSlide, OpenSlideError
from tifffile import COMPRESSION, TiffFile, TiffPage

from wsisr.geometry import Size
from wsisr.slides.base import Slide, SlideInfo
from wsisr.slides.failures import Refusal
from wsisr.slides.files import File, FileStamps, fingerprint
from wsisr.slides.levels import Level
from wsisr.slides.readers import checks, scans, tiff_scans
from wsisr.slides.readers.grid import Grid, GridSlide
from wsisr.slides.readers.icc import rgb_profile
from wsisr.slides.readers.tiff_pixels import TiffPixels, degradation
from wsisr.slides.readers.tiff_scans import Layout, TiffImage
from wsisr.slides.readers.vendor import VendorSlide
from wsisr.slides.upright import TURNS, UprightSlide

_CODECS_OPENSLIDE_LACKS = (COMPRESSION.WEBP, COMPRESSION.JPEGXL)


class TiffSlide(GridSlide):
    def __init__(self, path: Path, file: File, layout: Layout, claimed_bits: int | None = None) -> None:
        """Its `info` is left to the caller."""
        self.path, self.stamps, self._file = path, FileStamps([path]), file
        self.full = TiffPixels(file, layout.levels[0])
        levels = [self.full]
        for pages in layout.levels[1:] if self.full.has_sound_levels else ():
            with suppress(Exception):  # Reduced levels only make overviews quicker.
                levels.append(TiffPixels(file, pages))
        bits = self.full.depth(claimed_bits)
        for level in levels:
            level.pixel_format = replace(level.pixel_format, bits=bits)
        self.planes, self.assumes_rgb = layout.planes, layout.assumes_rgb or self.full.assumes_rgb
        self.use([Grid(path, Level(x.size, x.source_chunk), x.decode) for x in levels])

    def close(self) -> None:
        self._file.close()
        super().close()


def open_tiff(path: Path, scan: int | None, plane: int) -> Slide:
    stamps, vendor = FileStamps([path]), OpenSlide.detect_format(path)
    with ExitStack() as unused, TiffFile(path) as tiff:
        file = unused.enter_context(closing(File(path)))
        tiff_scans.check_complete(tiff)
        page = tiff.pages.first
        checks.check_size(Size(page.imagewidth, page.imagelength))
        if vendor in (None, "generic-tiff") and not tiff.is_ndpi:
            slide = _plain(path, scan, plane, tiff, file, tiff_scans.images_of(tiff, scan))
        else:
            slide = _vendors(path, scan, plane, tiff, file, vendor)
        if isinstance(slide.as_stored, TiffSlide):
            unused.pop_all()
    slide.stamps = stamps
    return slide


def _plain(
    path: Path, scan: int | None, plane: int, tiff: TiffFile, file: File, images: Sequence[TiffImage]
) -> Slide:
    index, chosen_so = scans.choose([each.shape for each in images], scan)
    chosen = images[index]
    layout = chosen.layout(plane)
    slide, page = TiffSlide(path, file, layout, chosen.bits), layout.levels[0][0].aspage()
    mpp, notices = checks.pixel_size(*chosen.claimed_pixel_size())
    slide.info = SlideInfo(
        format="OME-TIFF" if tiff.is_ome else "Leica" if tiff.is_scn else "TIFF",
        size=slide.full.size,
        fingerprint=fingerprint([path], index, _tile_lengths(page)),
        source_chunk=slide.full.source_chunk,
        mpp=mpp,
        objective_power=checks.objective_power(chosen.objective),
        degradation=degradation(file, page),
        icc=rgb_profile(page.iccprofile),
        notices=notices + slide.full.pixel_format.notices + chosen.notices + chosen_so,
    )
    orientation = page.tags.valueof("Orientation")
    return UprightSlide(slide, int(orientation)) if orientation in TURNS else slide


def _vendors(
    path: Path, scan: int | None, plane: int, tiff: TiffFile, file: File, vendor: str | None
) -> Slide:
    """OpenSlide describes them. It also reads them, but for other focal planes and where that is slower."""
    leica = _leica_scans(tiff) if vendor == "leica" else []
    if leica and any("Z" in each.axes for each in tiff.series):
        return _plain(path, scan, plane, tiff, file, leica)
    try:
        slide = _by_openslide(path, scan, tiff, file)
    except OpenSlideError:
        if leica:
            return _plain(path, scan, plane, tiff, file, leica)
        if vendor == "aperio" and tiff.pages.first.compression in _CODECS_OPENSLIDE_LACKS:
            return _plain(path, scan, plane, tiff, file, tiff_scans.images_of(tiff, scan))
        if vendor == "ventana" and path.suffix.lower() == ".bif":
            return _ventana(path, scan, tiff, file)
        raise
    if len(stack := tiff_scans.vendor_stack(tiff)) > 1:
        layout = Layout([[stack[plane]]], len(stack))
    elif tiff.is_svs and _is_decoded_here(tiff.pages.first, slide.info):
        layout = TiffImage(tiff.series[0]).layout(0)
    else:
        return slide
    slide.close()
    direct = TiffSlide(path, file, layout)
    notices = slide.info.notices + direct.full.pixel_format.notices
    direct.info = replace(slide.info, source_chunk=direct.full.source_chunk, notices=notices)
    return direct


def _leica_scans(tiff: TiffFile) -> list[TiffImage]:
    images = [tiff_scans.stated_in(series) for series in tiff.series]
    # The picture of the whole glass comes through the weakest objective.
    scanned = [each for each in images if (each.stated_mpp[0] or 0) <= scans.COARSEST_SCAN_MPP]
    if not scanned:
        raise Refusal("holds only a picture of the whole slide, and no scan")
    return scanned


def _ventana(path: Path, scan: int | None, tiff: TiffFile, file: File) -> Slide:
    from wsisr.slides.readers.ventana import VentanaSlide

    checks.check_plane({"Z": tiff.series[0].keyframe.imagedepth})
    stored = _plain(path, scan, 0, tiff, file, [tiff_scans.stated_in(tiff.series[0])])
    return VentanaSlide(path, stored.as_stored.info)


def _tile_lengths(page: TiffPage) -> str:
    """A change to any compressed tile is likely to show in these, wherever the sampled bytes lie."""
    return hashlib.sha256(np.array(page.databytecounts, "<u8").tobytes()).hexdigest()


def _by_openslide(path: Path, scan: int | None, tiff: TiffFile, file: File) -> Slide:
    # The scan is not always the first page: Leica and Ventana start with the macro picture.
    page = max((page.aspage() for page in tiff.pages), key=lambda page: page.size)
    # Version 1 of the fingerprint has the scan's index in it for these files, as for a plain TIFF.
    index = [0] if tiff.is_ome or not (tiff.is_ndpi or tiff.pages.first.is_tiled) else []
    return VendorSlide(path, scan, [path], degradation(file, page), *index, _tile_lengths(page))


def _is_decoded_here(page: TiffPage, info: SlideInfo) -> bool:
    """OpenSlide believes an Aperio file's tags about its colours and depth. It keeps subsampled JPEG 2000."""
    if info.size != (page.imagewidth, page.imagelength) or page.shaped[-1] != 3:
        return False
    return page.compression == COMPRESSION.JPEG or info.degradation.coding != "subsampled"
