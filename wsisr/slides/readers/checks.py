"""The rules that every reader applies to what a header claims."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from wsisr.geometry import Size
from wsisr.records import PLAUSIBLE_MPP, PixelSize
from wsisr.slides.failures import Refusal

MAX_SIDE = 4_000_000
MAX_AREA = 10**12
MAX_WHOLE_BYTES = 480_000_000
"""Of a piece that decodes only as a whole. Decoding can hold two copies of it."""

SUPPORTED = "wsisr reads one plane of RGB or grey pixels"
MICROMETRES_PER_INCH = 25_400

_STRONGEST_OBJECTIVE = 250
_PRINT_DPI = (72, 96, 100, 120, 144, 150, 180, 200, 240, 300, 350, 400, 600, 720, 1200)
_MICROMETRES = {
    **dict.fromkeys(("pm", "picometer"), 1e-6),
    **dict.fromkeys(("å", "angstrom"), 1e-4),
    **dict.fromkeys(("nm", "nanometer"), 1e-3),
    **dict.fromkeys(("µm", "μm", "um", "\\u00b5m", "micron", "microns", "micrometer"), 1.0),
    **dict.fromkeys(("mm", "millimeter"), 1e3),
    **dict.fromkeys(("cm", "centimeter"), 1e4),
    **dict.fromkeys(("m", "meter"), 1e6),
    **dict.fromkeys(("in", "inch"), MICROMETRES_PER_INCH),
}
_STACKS = {"Z": "a Z stack of {} planes", "T": "a time series of {} frames", "C": "{} separate channels"}
_SIDE_PICTURE = re.compile(r"(^|[\W_])(label|macro|thumbnail|overview|preview)([ _]?image)?\W*$", re.I)
_NO_DYE = re.compile(r"((channel|ch|c)?[\W\d_]*|c:\d/3 - .*|.*(bright ?field|rgb).*)", re.I)
"""Bio-Formats names an ImageJ channel "c:1/3 - " and the file."""
_PRIMARIES = ["FF0000", "00FF00", "0000FF"]


class Channel(NamedTuple):
    name: str
    colour: str
    """As RRGGBB, or empty."""


def check_size(size: Size) -> None:
    if min(size) < 1:
        raise Refusal(f"its header claims {size} pixels")
    if max(size) > MAX_SIDE or size.area > MAX_AREA:
        raise Refusal(
            f"its header claims {size} pixels; the limit is {MAX_SIDE:,} a side and {MAX_AREA:,} in all"
        )


def check_piece(what: str, size: Size, bytes_per_pixel: int) -> None:
    """Refuses a tile, strip or picture that is too large to decode at once."""
    limit = MAX_WHOLE_BYTES // bytes_per_pixel
    if min(size) < 1:
        raise Refusal(f"its header claims {what} of {size} pixels")
    if size.area > limit:
        raise Refusal(
            f"{what} of {size} pixels would have to be decoded whole, and the limit for that is "
            f"{limit // 10**6} megapixels; save it as a TIFF with small tiles"
        )


def check_plane(lengths: Mapping[str, int]) -> None:
    """Refuses an image that has any axis, besides its rows, columns and RGB, longer than 1."""
    found = [_STACKS.get(axis, "a stack of {} planes").format(n) for axis, n in lengths.items() if n > 1]
    if found:
        channels = " (fluorescence, or not declared as red, green and blue)" * (lengths.get("C", 1) > 1)
        raise Refusal(f"holds {' and '.join(sorted(found, reverse=True))}{channels}; {SUPPORTED}")


def focal_planes(lengths: Mapping[str, int]) -> int:
    """How many there are. Refuses what `check_plane` does, but for those."""
    if any(length > 1 for axis, length in lengths.items() if axis != "Z"):
        check_plane(lengths)
    return lengths.get("Z", 1)


class RgbOrder(NamedTuple):
    channels: list[int]
    assumed: bool = False
    """Whether the file leaves it open. Then the pixels must show that they are brightfield."""


def rgb_order(channels: Sequence[Channel], is_8_bit: bool) -> RgbOrder | None:
    """Which of three channels are red, green and blue, unless they are fluorescence."""
    names = [channel.name.strip().lower() for channel in channels]
    for wanted in (["red", "green", "blue"], ["r", "g", "b"]):
        if sorted(names) == sorted(wanted):
            return RgbOrder([names.index(name) for name in wanted])
    # Fluorescence is often displayed in the same three colours, but then its channels name their dyes.
    colours = [channel.colour.upper() for channel in channels]
    if not all(map(_NO_DYE.fullmatch, names)):
        return None
    if sorted(colours) == sorted(_PRIMARIES):  # Fluorescence tends to begin with blue.
        return RgbOrder([colours.index(each) for each in _PRIMARIES], assumed=colours != _PRIMARIES)
    return RgbOrder([0, 1, 2], assumed=True) if is_8_bit and set(colours) <= {"", "FFFFFF"} else None


def is_side_picture(name: str) -> bool:
    """Whether an image's name marks it as a label, macro or thumbnail."""
    return bool(_SIDE_PICTURE.search(name))


def choose_scan(sizes: Sequence[Size], scan: int | None) -> int:
    """The index of the scan that was asked for."""
    if scan is None and len(sizes) > 1:
        listed = ", ".join(f"{i}: {size}" for i, size in enumerate(sizes[:6], 1)) + ", …" * (len(sizes) > 6)
        raise Refusal(f"holds {len(sizes)} scans ({listed}); choose one with --scan N")
    if scan is not None and not 1 <= scan <= len(sizes):
        raise Refusal(f"has no scan {scan}: it holds {len(sizes)}, counted from 1")
    return (scan or 1) - 1


def micrometres(length: float | str | None, unit: str | None = "µm") -> float | None:
    """None if the length or its unit is missing or makes no sense."""
    try:
        return float(length or "") * _MICROMETRES[str(unit).lower()]
    except KeyError, ValueError:
        return None


def is_print_resolution(length: float) -> bool:
    """Whether a pixel of `length` µm is one of the dots-per-inch defaults of image editors."""
    return any(math.isclose(length * dpi, MICROMETRES_PER_INCH, rel_tol=1e-3) for dpi in _PRINT_DPI)


def pixel_size(x: float | None, y: float | None) -> tuple[PixelSize | None, tuple[str, ...]]:
    """The pixel size if it is plausible, else a notice of what was claimed."""
    if not x or not y:
        return None, ()
    low, high = PLAUSIBLE_MPP
    if all(low <= length <= high and not is_print_resolution(length) for length in (x, y)):
        return PixelSize(x, y), ()
    return None, (f"the file's pixel size, {PixelSize(x, y)}, is implausible and was ignored; --mpp sets it",)


def objective_power(claimed: object) -> float | None:
    """The objective's magnification, if it is a plausible one."""
    try:
        power = float(str(claimed))
    except ValueError:
        return None
    return power if 0 < power <= _STRONGEST_OBJECTIVE else None
