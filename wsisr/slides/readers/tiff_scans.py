"""Which of a TIFF's images are scans, and what its tags and OME-XML say about them."""

import math
import re
import struct
from dataclasses import dataclass, field
from xml.etree import ElementTree

from tifffile import RESUNIT, TiffFile, TiffFrame, TiffPage, TiffPageSeries

from wsisr.geometry import Size
from wsisr.slides.failures import Refusal
from wsisr.slides.readers import checks

_UNITS: dict[int, str] = {
    RESUNIT.INCH: "in",
    RESUNIT.CENTIMETER: "cm",
    RESUNIT.MILLIMETER: "mm",
    RESUNIT.MICROMETER: "um",
}
_NDPI_FOCUS, _NDPI_LENS = 65424, 65421
_LEICA_FOCUS = re.compile(r'<dimension [^>]*\bz="(\d+)"')


@dataclass(frozen=True)
class TiffImage:
    series: TiffPageSeries
    ome: ElementTree.Element = field(default_factory=lambda: ElementTree.Element("Pixels"))
    """Its Pixels element, which is empty outside OME-TIFF."""
    page: int | None = None
    """Its place in a series that is only a run of colour pages of one size."""
    objective: str | None = None
    """The magnification that OME-XML claims."""

    @property
    def size(self) -> Size:
        return Size(self.series.keyframe.imagewidth, self.series.keyframe.imagelength)

    @property
    def bits(self) -> int | None:
        return int(self.ome.get("SignificantBits", 0)) or None

    @property
    def notices(self) -> tuple[str, ...]:
        """tifffile takes any page of a fitting size for a level, though it could be another scan."""
        unmarked = sum(not level.keyframe.is_reduced for level in self.series.levels[1:])
        if self.series.kind != "generic" or not unmarked:
            return ()
        return (f"smaller pages of the same proportions ({unmarked}) were taken for pyramid levels",)

    def levels(self) -> list[list[TiffPage | TiffFrame]]:
        """The pages of each resolution, largest first. Refuses stacks and undeclared channels."""
        order = [self.page or 0]
        if self.page is None:
            lengths = _lengths(self.series)
            channels = [_channel(element) for element in self.ome.findall("{*}Channel")]
            if lengths.get("C") == 3 and "S" not in self.series.axes and (rgb := checks.rgb_order(channels)):
                order, lengths["C"] = rgb, 1
            checks.check_plane(lengths)
        levels = []
        for level in self.series.levels:
            pages = [page for i in order if i < len(level) and (page := level[i]) is not None]
            if len(pages) == len(order) and all(page.parent is self.series.parent for page in pages):
                levels.append(pages)
            elif not levels:
                raise Refusal("some of its pixel data is missing, or is in other files")
        return levels

    def claimed_pixel_size(self) -> list[float | None]:
        ome, page = self.ome, self.series.keyframe
        if ome.get("PhysicalSizeX"):
            names = ("PhysicalSizeX", "PhysicalSizeY")
            return [checks.micrometres(ome.get(name), ome.get(f"{name}Unit", "µm")) for name in names]
        unit = _UNITS.get(page.resolutionunit) or (page.parent.imagej_metadata or {}).get("unit")
        fractions = [page.tags.valueof(name, (0, 0)) for name in ("XResolution", "YResolution")]
        if unit == "in" and fractions[0][0] == fractions[0][1]:  # What writers put for "unknown".
            return [None, None]
        return [checks.micrometres(length / dots, unit) if dots else None for dots, length, *_ in fractions]


def scans(tiff: TiffFile) -> list[TiffImage]:
    described = _ome_images(tiff)
    found, aside = [], []
    for index, series in enumerate(tiff.series):
        if series.keyframe.parent is not tiff:  # Another file of a multi-file set holds it.
            continue
        lengths = _lengths(series)
        if series.kind == "ome" and len(described) == len(tiff.series):
            here = [TiffImage(series, described[index][0], objective=described[index][1])]
        elif lengths and set(lengths) <= {"I", "Q"} and series.keyframe.samplesperpixel >= 3:
            here = [TiffImage(series, page=i) for i in range(math.prod(lengths.values()))]
        else:
            here = [TiffImage(series)]
        if _is_aside(series, first=index == 0):
            aside += here
        else:
            found += here
    if not found and not aside:
        raise Refusal("holds no image")
    return found or aside


def check_complete(tiff: TiffFile) -> None:
    """tifffile stops quietly where the chain of pages breaks off, which could lose a scan."""
    if not len(tiff.pages):
        raise Refusal("the file is cut short or damaged: it holds no TIFF directory")
    layout, handle = tiff.tiff, tiff.filehandle
    handle.seek(tiff.pages.next_page_offset or 0)
    link = handle.read(layout.offsetsize)
    if len(link) < layout.offsetsize or struct.unpack(layout.offsetformat, link)[0] >= handle.size:
        raise Refusal("the file is cut short: a TIFF directory lies past its end")


def check_vendor_plane(tiff: TiffFile) -> None:
    """OpenSlide would show one focal plane or channel of these and drop the rest."""
    if tiff.is_ndpi:
        tags = [page.aspage().tags for page in tiff.pages]
        checks.check_plane({"Z": len({t.valueof(_NDPI_FOCUS) for t in tags if t.valueof(_NDPI_LENS, 0) > 0})})
    elif tiff.is_scn:
        checks.check_plane({"Z": len(set(_LEICA_FOCUS.findall(tiff.pages.first.description)))})
    elif tiff.is_svs:
        first = tiff.pages.first
        alike = sum(page.shape == first.shape and page.aspage().is_tiled for page in tiff.pages)
        checks.check_plane({"Z": max(first.imagedepth, alike)})


def _lengths(series: TiffPageSeries) -> dict[str, int]:
    """The axes that one flat picture does not have."""
    lengths: dict[str, int] = {}
    for axis, length in zip(series.axes, series.shape, strict=True):
        if axis not in "YXS" and length > 1:
            lengths[axis] = lengths.get(axis, 1) * length
    if len(series) == 1 and series.keyframe.imagedepth == 1 and series.size == series.keyframe.size:
        return {}  # Whatever they are called, these are the samples of a single page.
    return lengths


def _is_aside(series: TiffPageSeries, *, first: bool) -> bool:
    page = series.keyframe
    if checks.is_side_picture(series.name):
        return True
    if first or series.kind == "ome":
        return False
    return page.is_reduced or page.is_mask or any(map(checks.is_side_picture, page.description.split()[:8]))


def _ome_images(tiff: TiffFile) -> list[tuple[ElementTree.Element, str | None]]:
    """Each one's Pixels element, and the magnification of its objective."""
    try:
        root = ElementTree.fromstring(tiff.ome_metadata or "<none/>")
    except ElementTree.ParseError as error:
        raise Refusal(f"its OME-XML is damaged: {error}") from error
    powers = {each.get("ID"): each.get("NominalMagnification") for each in root.iterfind("*/{*}Objective")}
    images = []
    for image in root.iterfind("{*}Image"):
        power = next((powers.get(used.get("ID")) for used in image.iterfind("{*}ObjectiveSettings")), None)
        images += [(pixels, power) for pixels in image.iterfind("{*}Pixels")]
    return images


def _channel(element: ElementTree.Element) -> checks.Channel:
    rgba = int(element.get("Color", -1)) & 0xFFFFFFFF
    return checks.Channel(element.get("Fluor") or element.get("Name", ""), f"{rgba >> 8:06X}")
