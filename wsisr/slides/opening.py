"""Chooses the reader for a path. Each reader, with its libraries, is imported only when it is needed."""

import os
from functools import partial
from pathlib import Path

from wsisr.errors import WsisrError
from wsisr.options import local_path
from wsisr.slides import kinds
from wsisr.slides.base import Slide
from wsisr.slides.failures import Refusal, slide_error
from wsisr.slides.kinds import FileKind


def open_slide(path: str | os.PathLike[str], *, scan: int | None = None) -> Slide:
    """Opens a slide or a plain image. `scan`, counted from 1, picks one where the file holds several."""
    path = local_path(path)
    try:
        slide = _open(path, scan)
    except WsisrError:
        raise
    except Exception as error:  # A parser that meets a damaged header can raise anything.
        raise slide_error(path, error) from error
    slide.reopen = partial(_reopened, path.absolute(), scan, slide.info.fingerprint)
    return slide


def _reopened(path: Path, scan: int | None, fingerprint: str) -> Slide:
    slide = open_slide(path, scan=scan)
    if slide.info.fingerprint != fingerprint:
        slide.close()
        raise slide_error(path, Refusal("it has changed since it was first opened"))
    return slide


def _open(path: Path, scan: int | None) -> Slide:
    kind = kinds.identify(path)
    if kind is FileKind.TIFF:
        from wsisr.slides.readers.tiff import open_tiff

        return open_tiff(path, scan)
    if kind is FileKind.PICTURE:
        from wsisr.slides.readers.picture import Picture

        return Picture(path, scan)
    if kind is FileKind.ZARR:
        from wsisr.slides.readers.zarr import ZarrSlide

        return ZarrSlide(path, scan)
    if kind in (FileKind.DICOM, FileKind.FOLDER):
        from wsisr.slides.readers.dicom import open_dicom

        return open_dicom(path, scan)
    if kind is FileKind.VENDOR:
        from wsisr.slides.readers.vendor import open_vendor

        return open_vendor(path, scan)
    raise Refusal(kinds.why_unreadable(path))
