"""What compression did to an image, judged from its encoded bytes."""

import struct
from contextlib import suppress
from typing import NamedTuple

from wsisr.geometry import Size
from wsisr.records import WAVELET_QUALITY, Coding, Degradation
from wsisr.slides.failures import Refusal
from wsisr.slides.readers import jpeg

HEADER_BYTES = 1 << 20
"""Enough of a stream to reach its tables, past a large colour profile."""

_CODESTREAM = b"\xff\x4f\xff\x51"
_JP2 = b"\0\0\0\x0cjP  "
_CODING_STYLE = 0xFF52


class Codestream(NamedTuple):
    size: Size
    coding: Coding
    reversible: bool


def degradation(data: bytes, tables: bytes | None = None, *, tagged_rgb: bool = False) -> Degradation | None:
    """None for a stream that is not JPEG, JPEG 2000 or WebP, or is damaged, which reading it will report."""
    with suppress(Refusal, struct.error, ValueError, IndexError):
        if data.startswith(jpeg.START):
            return jpeg.degradation(data, tables, tagged_rgb=tagged_rgb)
        if data.startswith((_CODESTREAM, _JP2)):
            header = codestream(data)
            if header.reversible and header.coding != "subsampled":
                return Degradation()
            return Degradation(quality=WAVELET_QUALITY, coding=header.coding)
        if data.startswith(b"RIFF"):
            return _webp(data)
    return None


def codestream(data: bytes) -> Codestream:
    """The SIZ and COD segments of JPEG 2000 (ITU-T T.800, A.5.1 and A.6.1)."""
    at = data.find(_CODESTREAM) + 2
    if at < 2:
        raise Refusal("no JPEG 2000 header")
    right, bottom, left, top = struct.unpack_from(">4I", data, at + 6)
    (components,) = struct.unpack_from(">H", data, at + 38)
    steps = {data[at + 41 + 3 * i : at + 43 + 3 * i] for i in range(components)}
    while (segment := struct.unpack_from(">HH", data, at))[0] != _CODING_STYLE:
        at += 2 + segment[1]
    coding: Coding = "subsampled" if len(steps) > 1 else "ycbcr" if data[at + 8] else "rgb"
    return Codestream(Size(right - left, bottom - top), coding, data[at + 13] == 1)


def check_jpeg_2000(data: bytes, largest: Size) -> None:
    if (size := codestream(data).size).area > largest.area:
        raise Refusal(f"its JPEG 2000 header claims {size} pixels")
    # An unfinished copy can leave zeros, which decode without complaint, where the end marker belongs.
    if data.endswith(bytes(16)) and not data.rstrip(b"\0").endswith(b"\xff\xd9"):
        raise Refusal("the JPEG 2000 data is cut short")


def _webp(data: bytes) -> Degradation:
    at = 12
    while (chunk := struct.unpack_from("<4sI", data, at))[0] not in (b"VP8 ", b"VP8L"):
        at += 8 + chunk[1] + chunk[1] % 2
    return Degradation(quality=WAVELET_QUALITY, coding="subsampled") if chunk[0] == b"VP8 " else Degradation()
