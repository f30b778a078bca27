"""The pixel size and objective that only a vendor's text in a TIFF states."""

import re
from typing import NamedTuple
from xml.etree import ElementTree

from tifffile import TiffPageSeries

from wsisr.slides.readers import checks

_NUMBER = r"\s*=\s*\"?(\d+(?:[.,]\d+)?)"
_MPP = re.compile(rf"(?:\|\s*MPP|\bScanRes){_NUMBER}")
_OBJECTIVE = re.compile(rf"(?:\|\s*AppMag|\bMagnification){_NUMBER}")
_XMP = 700


class Claims(NamedTuple):
    mpp: tuple[float | None, float | None] = (None, None)
    objective: str | None = None


def claims(series: TiffPageSeries) -> Claims:
    page, first = series.keyframe, series.keyframe.parent.pages.first
    if series.kind == "scn":
        return _leica(first.description, series.name)
    if "->" in page.description.partition("|")[0]:  # A reduced copy keeps the text of its original.
        return Claims()
    xmp = first.tags.valueof(_XMP, b"") if series.kind == "bif" and page.is_tiled else b""
    return in_text(f"{page.description} {xmp!r}")


def in_text(text: str) -> Claims:
    """Aperio's fields, which other vendors copy, or Ventana's. Some locales write a decimal comma."""
    mpp, objective = (
        match and match[1].replace(",", ".") for match in (_MPP.search(text), _OBJECTIVE.search(text))
    )
    return Claims((checks.micrometres(mpp),) * 2, objective)


def _leica(xml: str, name: str) -> Claims:
    """An image's view is the area that it covers, in nanometres."""
    for image in ElementTree.fromstring(xml).iterfind(".//{*}image"):
        view, pixels = image.find("{*}view"), image.find("{*}pixels")
        if image.get("name") == name and view is not None and pixels is not None:
            x, y = (
                float(view.attrib[side]) / float(pixels.attrib[side]) / 1000 for side in ("sizeX", "sizeY")
            )
            return Claims((x, y), image.findtext(".//{*}objective"))
    return Claims()
