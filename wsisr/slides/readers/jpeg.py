"""JPEG streams: what their headers say, and decoding that does not forgive missing data."""

import struct
from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from wsisr.geometry import Size
from wsisr.records import LOSSLESS, Coding, Degradation
from wsisr.slides.failures import Refusal

START, _END, _SCAN = b"\xff\xd8\xff", b"\xff\xd9", b"\xff\xda"
_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_LOSSLESS_FRAME, _TABLES, _JFIF, _ADOBE = 0xC3, 0xDB, 0xE0, 0xEE
_PADDING_GREY = 128

# The luminance table of ITU-T T.81, annex K, in the zigzag order of a file.
_STANDARD_TABLE = (
    *(16, 11, 12, 14, 12, 10, 16, 14, 13, 14, 18, 17, 16, 19, 24, 40, 26, 24, 22, 22, 24, 49),
    *(35, 37, 29, 40, 58, 51, 61, 60, 57, 51, 56, 55, 64, 72, 92, 78, 64, 68, 87, 69, 55, 56),
    *(80, 109, 81, 87, 95, 98, 103, 104, 103, 62, 77, 113, 121, 112, 100, 120, 92, 101, 103, 99),
)


class Frame(NamedTuple):
    size: Size
    components: int
    coding: Coding
    lossless: bool


def frame(data: bytes, *, tagged_rgb: bool = False) -> Frame:
    """The container's tag settles the colour space only where the stream itself does not: tags often lie."""
    is_rgb = None
    for marker, body in _segments(data):
        if marker == _JFIF and body.startswith(b"JFIF"):
            is_rgb = False
        elif marker == _ADOBE and body.startswith(b"Adobe"):
            is_rgb = body[11:12] == b"\0"
        elif marker in _FRAMES:
            _, height, width, components = struct.unpack_from(">BHHB", body)
            if components != 3 or body[6::3] == b"RGB":
                is_rgb = True
            subsampled = len(set(body[7::3])) > 1
            if is_rgb is None:
                # Aperio's RGB tiles number their components from 0, and share one table.
                is_aperios = body[6::3] == b"\0\1\2" and len(set(body[8::3])) == 1
                is_rgb = (tagged_rgb or is_aperios) and not subsampled
            coding: Coding = "rgb" if is_rgb else "subsampled" if subsampled else "ycbcr"
            return Frame(Size(width, height), components, coding, marker == _LOSSLESS_FRAME)
    raise Refusal("no JPEG header")


def degradation(data: bytes, tables: bytes | None = None, *, tagged_rgb: bool = False) -> Degradation:
    """`tables` is the stream that a TIFF's tiles share."""
    header = frame(data, tagged_rgb=tagged_rgb)
    if header.lossless:
        return Degradation()
    for marker, body in (*_segments(data), *_segments(tables or b"")):
        if marker == _TABLES:
            table = np.frombuffer(body, ">u2" if body[0] >> 4 else "u1", 64, 1)
            distances = np.abs(_standard_tables() - np.minimum(table, 255)).sum(axis=1)
            return Degradation(quality=LOSSLESS - int(distances.argmin()), coding=header.coding)
    raise Refusal("no JPEG quantisation table")


def decode(data: bytes, tables: bytes | None, largest: Size, *, tagged_rgb: bool) -> np.ndarray:
    """Height × width × samples; three samples are always RGB."""
    import imagecodecs

    header = frame(data, tagged_rgb=tagged_rgb)
    if header.size.width > largest.width or header.size.height > largest.height:
        raise Refusal(f"its JPEG header claims {header.size} pixels")
    stored = wanted = None
    if header.components == 3 and not header.lossless:
        stored, wanted = "RGB" if header.coding == "rgb" else "YCBCR", "RGB"

    def decoded(stream: bytes) -> np.ndarray:
        samples = imagecodecs.jpeg8_decode(stream, tables=tables, colorspace=stored, outcolorspace=wanted)
        return np.atleast_3d(samples)

    samples = decoded(data)
    check_whole(data, samples[-1, -1].tolist(), decoded)
    return samples


def check_whole(data: bytes, last_pixel: list[int], decoded: Callable[[bytes], np.ndarray]) -> None:
    """libjpeg paints grey where the data runs out, and neither imagecodecs nor libvips fails."""
    end = data.rfind(_END)
    cut = end != len(data) - 2 and end < data.rfind(_SCAN)
    if not cut and all(abs(sample - _PADDING_GREY) <= 1 for sample in last_pixel):
        # The tissue may really be grey. Only a stream that ran out makes use of further bytes.
        cut = not np.array_equal(decoded(data), decoded(data[:end] + b"\x55" * 256 + _END))
    if cut:
        raise Refusal("the JPEG data is cut short")


def _segments(data: bytes) -> Iterator[tuple[int, bytes]]:
    """The markers before the first scan, each with its body."""
    at = 2 if data.startswith(START) else len(data)
    while 0 <= at < len(data) - 3 and not data.startswith((_SCAN, _END), at):
        if data[at] != 0xFF or data[at + 1] == 0xFF:  # Filler, which libjpeg skips too.
            at = data.find(b"\xff", at + 1)
            continue
        end = at + 2 + int.from_bytes(data[at + 2 : at + 4])
        yield data[at + 1], data[at + 4 : end]
        at = end


@cache
def _standard_tables() -> np.ndarray:
    """libjpeg's tables for quality 100 down to 1."""
    quality = np.arange(100, 0, -1)[:, None]
    percent = np.where(quality < 50, 5000 // quality, 200 - 2 * quality)
    return np.clip((np.array(_STANDARD_TABLE) * percent + 50) // 100, 1, 255)
