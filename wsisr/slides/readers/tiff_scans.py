"""Which of a TIFF's images are scans, and what its tags and OME-XML say about them."""

import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
from tifffile import PHOTOMETRIC, RESUNIT, TiffFile, TiffFrame, TiffPage, TiffPageSeries

from wsisr.geometry import Size
from wsisr.slides.failures import Refusal
from wsisr.slides.readers import checks, ome_xml, scans, vendor_text

_UNITS: dict[int, str] = {
    RESUNIT.INCH: "in",
    RESUNIT.CENTIMETER: "cm",
    RESUNIT.MILLIMETER: "mm",
    RESUNIT.MICROMETER: "um",
}
_NDPI_FOCUS = 65424


class Layout(NamedTuple):
    levels: list[list[TiffPage | TiffFrame]]
    """The pages of each resolution, largest first."""
    planes: int = 1
    assumes_rgb: bool = False


@dataclass(frozen=True)
class TiffImage:
    series: TiffPageSeries
    ome: ElementTree.Element = field(default_factory=lambda: ElementTree.Element("Pixels"))
    """Its Pixels element, which is empty outside OME-TIFF."""
    page: int | None = None
    """Its place in a series that is only a run of colour pages of one size."""
    objective: str | None = None
    """The magnification that the file's text claims."""
    stated_mpp: tuple[float | None, float | None] = (None, None)
    """As a vendor's text has it."""
    name: str = ""
    """As the OME-XML has it."""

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

    @property
    def shape(self) -> scans.Shape:
        mpp, _ = checks.pixel_size(*self.claimed_pixel_size())
        return scans.Shape(self.size, mpp, self.series.keyframe.is_tiled, len(self.series.levels) > 1)

    def layout(self, plane: int) -> Layout:
        """Of one focal plane. Refuses other stacks, and fluorescence."""
        lengths, rgb = self._lengths() if self.page is None else {}, None
        if lengths.get("C") == 3 and self.series.keyframe.samplesperpixel == 1:
            rgb = checks.rgb_order(self._channels(), self.series.dtype == np.uint8)
        elif self.series.keyframe.photometric == PHOTOMETRIC.MINISBLACK and self._names_dyes():
            checks.check_plane({"C": self.series.keyframe.samplesperpixel})
        planes = checks.focal_planes(lengths | {"C": 1} if rgb else lengths)
        order = [self.page or 0]
        if lengths:
            places = (
                [{"C": c, "Z": plane}[axis] for axis in lengths] for c in (rgb.channels if rgb else [0])
            )
            order = [int(np.ravel_multi_index(place, tuple(lengths.values()))) for place in places]
        levels: list[list[TiffPage | TiffFrame]] = []
        for level in self.series.levels:
            if levels and _is_labelled(level.keyframe):  # It only happens to have a level's size.
                continue
            pages = [page for i in order if i < len(level) and (page := level[i]) is not None]
            if len(pages) == len(order) and all(page.parent is self.series.parent for page in pages):
                levels.append(pages)
            elif not levels:
                raise Refusal("some of its pixel data is missing, or is in other files")
        return Layout(levels, planes, bool(rgb and rgb.assumed))

    def claimed_pixel_size(self) -> Sequence[float | None]:
        """The first claim that is plausible, else the first that is made."""
        ome, page = self.ome, self.series.keyframe
        imagej = page.parent.imagej_metadata or {}
        fractions = [page.tags.valueof(f"{axis}Resolution", (0, 0)) for axis in "XY"]
        x, y = (length / dots if dots else None for dots, length, *_ in fractions)
        unit = _UNITS.get(page.resolutionunit)
        if unit == "in" and x == 1:  # What writers put for "unknown".
            unit = None
        names, own_unit = ("PhysicalSizeX", "PhysicalSizeY"), imagej.get("unit")
        claims: list[Sequence[float | None]] = [
            [checks.micrometres(ome.get(name), ome.get(f"{name}Unit", "µm")) for name in names],
            [checks.micrometres(x, unit), checks.micrometres(y, unit)],
            [checks.micrometres(x, own_unit), checks.micrometres(y, imagej.get("yunit", own_unit))],
            self.stated_mpp,
        ]
        return max(claims, key=lambda claim: (bool(checks.pixel_size(*claim)[0]), all(claim)))

    def _lengths(self) -> dict[str, int]:
        """The slowest axis first. Where tifffile could not follow the OME-XML, that still names the axes."""
        lengths = _lengths(self.series)
        if set(lengths) != {"I"} or not self.ome.attrib:
            return lengths
        stated = {
            axis: int(self.ome.get(f"Size{axis}", 1)) for axis in self.ome.get("DimensionOrder", "")[:1:-1]
        }
        stated["C"] = stated.get("C", 1) // self.series.keyframe.samplesperpixel
        return (
            {a: n for a, n in stated.items() if n > 1}
            if math.prod(stated.values()) == lengths["I"]
            else lengths
        )

    def _names_dyes(self) -> bool:
        return not checks.rgb_order(self._channels(), is_8_bit=True)

    def _channels(self) -> list[checks.Channel]:
        if self.ome.attrib:
            return [ome_xml.channel_of(element) for element in self.ome.findall("{*}Channel")]
        imagej = (self.series.parent and self.series.parent.imagej_metadata) or {}
        colours = [bytes(table[:, -1]).hex() for table in imagej.get("LUTs", ())]
        names = [name or "" for name in imagej.get("Labels", ())[:3]]
        return [checks.Channel(*each) for each in zip_longest(names, colours, fillvalue="")]


def images_of(tiff: TiffFile, scan: int | None) -> Sequence[TiffImage]:
    """All but those that the file calls labels, levels and the like."""
    described, found = ome_xml.images_in(tiff.ome_metadata), []
    first = tiff.pages.first
    if tiff.is_imagej and first.samplesperpixel > 1 and tiff.pages[-1].aspage().shape != first.shape:
        # Bio-Formats describes a scan, its label and its macro as three channels.
        tiff.is_imagej = False  # type: ignore[attr-defined]
    for index, series in enumerate(tiff.series):
        if series.keyframe.parent is not tiff:  # Another file of a multi-file set holds it.
            continue
        image, lengths = TiffImage(series), _lengths(series)
        # tifffile gives up on OME-XML that names another file or no pages, and then only the size tells.
        in_order = series.kind == "ome" and len(described) == len(tiff.series)
        fitting = [
            each
            for each in described
            if (each.pixels.get("SizeX"), each.pixels.get("SizeY")) == tuple(map(str, image.size))
        ]
        own = described[index] if in_order else fitting[0] if len(fitting) == 1 else None
        if own:
            found += [TiffImage(series, own.pixels, objective=own.objective, name=own.name)]
        elif lengths and set(lengths) <= {"I", "Q"} and series.keyframe.samplesperpixel >= 3:
            found += [TiffImage(series, page=i) for i in range(math.prod(lengths.values()))]
        else:
            found += [stated_in(series)]
    if not found:
        raise Refusal("holds no image")
    return scans.unmarked(found, _is_aside, scan)


def stated_in(series: TiffPageSeries) -> TiffImage:
    """With the pixel size and objective of the vendor's text, where the tags have none."""
    mpp, objective = vendor_text.claims(series)
    return TiffImage(series, objective=objective, stated_mpp=mpp)


def check_complete(tiff: TiffFile) -> None:
    """tifffile stops quietly where the chain of pages breaks off, which could lose a scan."""
    if not len(tiff.pages):
        raise Refusal("the file is cut short or damaged: it holds no TIFF directory")
    layout, handle = tiff.tiff, tiff.filehandle
    handle.seek(tiff.pages.next_page_offset or 0)
    link = handle.read(layout.offsetsize)
    if len(link) < layout.offsetsize or struct.unpack(layout.offsetformat, link)[0] >= handle.size:
        raise Refusal("the file is cut short: a TIFF directory lies past its end")


def vendor_stack(tiff: TiffFile) -> list[TiffPage]:
    """An Aperio or Hamamatsu file's pages of full resolution, one for each focal plane."""
    first = tiff.pages.first
    if tiff.is_svs:
        checks.check_plane({"Z": first.imagedepth})
    pages = (
        [page.aspage() for page in tiff.pages if page.shape == first.shape]
        if tiff.is_svs or tiff.is_ndpi
        else []
    )
    if tiff.is_ndpi:
        by_focus = {page.tags.valueof(_NDPI_FOCUS, 0): page for page in pages}
        return [by_focus[focus] for focus in sorted(by_focus)]
    return [page for page in pages if page.is_tiled]


def _lengths(series: TiffPageSeries) -> dict[str, int]:
    """The axes that one flat picture does not have."""
    lengths: dict[str, int] = {}
    for axis, length in zip(series.axes, series.shape, strict=True):
        if axis not in "YXS" and length > 1:
            lengths[axis] = lengths.get(axis, 1) * length
    if len(series) == 1 and series.keyframe.imagedepth == 1 and series.size == series.keyframe.size:
        return {}  # Whatever they are called, these are the samples of a single page.
    return lengths


def _is_aside(image: TiffImage) -> bool:
    series, page = image.series, image.series.keyframe
    if checks.is_side_picture(series.name) or checks.is_side_picture(image.name):
        return True
    return series.kind != "ome" and (
        _is_labelled(page) or (page.index != 0 and (page.is_reduced or page.is_mask))
    )


def _is_labelled(page: TiffPage) -> bool:
    """The first page's description is also the file's, so it counts only if it is no more than a name."""
    words = page.description.split()
    if page.index == 0 and len(words) > 2:
        words = []
    return any(map(checks.is_side_picture, [str(page.tags.valueof("PageName", "")), *words[:8]]))
