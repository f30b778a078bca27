"""JPEG whose quantisation suits what the source holds, so that no bytes go on detail that it never had.

The usual tables spend bytes where an eye would notice them at one fixed size. Nearly flat ones keep more of
the picture for each byte. With these steps, an output at ×2 is at most about four times its source.
"""

import tempfile
from functools import cache
from itertools import cycle, islice

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from wsisr.records import Coding, Degradation, Pixels

TOGETHER = 16
"""Chunks for one call of `of_step`. They share their Huffman tables."""

_STEPS: dict[Coding, dict[float, tuple[float, float]]] = {
    "subsampled": {30: (15, 64), 50: (12.4, 44), 70: (10, 30), 80: (6.5, 29), 90: (5, 12), 100: (2.5, 5)},
    "ycbcr": {50: (9.2, 38), 80: (5.4, 15), 90: (3.6, 9), 95: (2.6, 6), 97: (2.2, 5)},
    "rgb": {30: (5.4, 14), 50: (3.8, 9), 70: (3, 7), 80: (2.4, 5), 88: (2, 4.5)},
}
"""The first luma steps with 4:2:0, by the source's coding and quality. A better source keeps its chroma."""
_SLOPE = 0.1
"""How much of that is added for each unit of frequency."""
_CHROMA = 0.46
_LARGEST_MEAN_STEP = 16
"""Of a block's mean. A larger one shows as bands on glass."""
_FRAME, _SCAN, _RESTART_INTERVAL = 0xC0, 0xDA, 0xDD
_RESTARTS = [bytes([0xFF, 0xD0 + number]) for number in range(8)]


def suited_to(source: Degradation) -> tuple[str, tuple[float, float]]:
    """The compression, and the step of the levels that are finer than the source and of the others."""
    steps = _STEPS[source.coding]
    if source.quality > max(steps):
        return "jpeg-rgb", (7, 14)
    fine, coarse = (
        np.interp(source.quality, list(steps), each) for each in zip(*steps.values(), strict=True)
    )
    return "jpeg", (round(float(fine), 1), round(float(coarse), 1))


def of_quality(chunk: Pixels, quality: int, rgb: bool) -> bytes:
    import imagecodecs

    space, subsampling = ("RGB", "444") if rgb else ("YCbCr", "420")
    return bytes(
        imagecodecs.jpeg8_encode(chunk, quality, outcolorspace=space, subsampling=subsampling, optimize=True)
    )


def of_step(chunks: Pixels, step: float, rgb: bool) -> list[bytes]:
    """Row × column of them, by Pillow, since imagecodecs takes no tables.

    Each call costs Pillow much Python, so they go as one tall image, with a restart marker between them.
    """
    from PIL import Image

    height, width = chunks.shape[2:4]
    words = _as_words(chunks).reshape(-1, width)
    image = Image.frombuffer("RGBX", (width, len(words)), words, "raw", "RGBX", 0, 1)
    options = {"qtables": _tables(step, rgb), "keep_rgb": rgb, "subsampling": "4:4:4" if rgb else "4:2:0"}
    options["restart_marker_rows"] = -(-height // (8 if rgb else 16))
    with tempfile.TemporaryFile(buffering=0) as file:  # Only into a real file does it let other threads run.
        try:
            image.save(file, "JPEG", optimize=True, **options)
        except OSError:  # To optimise, Pillow allows two bytes a pixel, which pure noise exceeds.
            file.seek(0)
            image.save(file, "JPEG", **options)
        file.seek(0)
        return _parted(file.read(), len(words) // height, height)


def _as_words(pixels: Pixels) -> NDArray[np.uint32]:
    """As Pillow holds them: each with a fourth byte, which here is the next one's first."""
    words, rows = np.empty(pixels.shape[:-1], np.uint32), pixels.reshape(*pixels.shape[:-2], -1)
    fours = as_strided(rows, (*words[..., 1:].shape, 4), (*rows.strides[:-1], 3, 1))
    words[..., :-1] = fours.view(np.uint32)[..., 0]
    words[..., -1:].view(np.uint8)[..., :3] = pixels[..., -1, :]
    return words


def _parted(stream: bytes, count: int, height: int) -> list[bytes]:
    """Each restart interval as a whole image of that height."""
    header, at, marker = bytearray(stream[:2]), 2, 0
    while marker != _SCAN:
        marker, end = stream[at + 1], at + 2 + int.from_bytes(stream[at + 2 : at + 4])
        if marker == _FRAME:
            header += stream[at : at + 5] + height.to_bytes(2) + stream[at + 7 : end]
        elif marker != _RESTART_INTERVAL:
            header += stream[at:end]
        at = end
    parts, whole = [], memoryview(stream)
    for restart in islice(cycle(_RESTARTS), count - 1):
        end = stream.index(restart, at)
        parts.append(b"".join((header, whole[at:end], whole[-2:])))
        at = end + 2
    return [*parts, b"".join((header, whole[at:]))]


@cache
def _tables(step: float, rgb: bool) -> list[list[int]]:
    luma = step * (1 + (0 if rgb else _SLOPE) * np.hypot(*np.indices((8, 8))).ravel())
    luma[0] = min(step, _LARGEST_MEAN_STEP)
    tables = [luma] if rgb else [luma, luma * _CHROMA]
    return [table.round().clip(1, 255).astype(int).tolist() for table in tables]
