"""Chooses the reader for a path. Each reader, with its libraries, is imported only when it is needed."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from wsisr.errors import WsisrError
from wsisr.options import local_path
from wsisr.slides import kinds, probes
from wsisr.slides.base import Slide
from wsisr.slides.failures import Refusal, slide_error
from wsisr.slides.files import fingerprint
from wsisr.slides.kinds import FileKind
from wsisr.slides.readers import checks


def open_slide(path: str | os.PathLike[str], *, scan: int | None = None, plane: int | None = None) -> Slide:
    """Opens a slide or a plain image. Where the file holds several, `scan` and `plane` pick one, from 1.

    Without `plane`, the sharpest focal plane is taken.
    """
    path = local_path(path)
    try:
        slide = _focused(partial(_open, path, scan), plane)
        if slide.assumes_rgb and not probes.is_brightfield(slide):
            with slide:
                checks.check_plane({"C": 3})
    except WsisrError:
        raise
    except Exception as error:  # A parser that meets a damaged header can raise anything.
        raise slide_error(path, error) from error
    slide.reopen = partial(_reopened, path.absolute(), scan, slide.info.plane, slide.info.fingerprint)
    return slide


def _reopened(path: Path, scan: int | None, plane: int | None, fingerprint: str) -> Slide:
    slide = open_slide(path, scan=scan, plane=plane)
    if slide.info.fingerprint != fingerprint:
        slide.close()
        raise slide_error(path, Refusal("it has changed since it was first opened"))
    return slide


def _focused(opened: Callable[[int], Slide], plane: int | None) -> Slide:
    """`opened` counts the planes from 0."""
    first = opened(0)
    if first.planes == 1 and plane in (None, first.info.plane or 1):  # A store holds one of its source's.
        return first
    first.close()
    if plane is not None and not 1 <= plane <= first.planes:
        raise Refusal(f"has no focal plane {plane}: it holds {first.planes}, counted from 1")
    chosen = plane or probes.sharpest(first.planes, opened) + 1
    slide = opened(chosen - 1)
    notice = f"focal plane {chosen} of {first.planes} is the sharpest and was taken; --plane picks another"
    slide.info = replace(
        slide.info,
        plane=chosen,
        fingerprint=fingerprint([], slide.info.fingerprint, chosen),
        notices=slide.info.notices + (notice,) * (plane is None),
    )
    return slide


def _open(path: Path, scan: int | None, plane: int) -> Slide:
    kind = kinds.identify(path)
    if kind is FileKind.TIFF:
        from wsisr.slides.readers.tiff import open_tiff

        return open_tiff(path, scan, plane)
    if kind is FileKind.PICTURE:
        from wsisr.slides.readers.picture import Picture

        return Picture(path, scan)
    if kind is FileKind.ZARR:
        from wsisr.slides.readers.zarr import ZarrSlide

        return ZarrSlide(path, scan, plane)
    if kind in (FileKind.DICOM, FileKind.FOLDER):
        from wsisr.slides.readers.dicom import open_dicom

        return open_dicom(path, scan, plane)
    if kind is FileKind.VENDOR:
        from wsisr.slides.readers.vendor import open_vendor

        return open_vendor(path, scan, plane)
    raise Refusal(kinds.why_unreadable(path))
