"""Estimates the disk that an output needs."""

import shutil

import numpy as np

from wsisr.errors import OutputError
from wsisr.geometry import Region
from wsisr.writing.output import Output

SAMPLES = 48
SAMPLE_SIDE = 256
PYRAMID = 4 / 3
SHARPER = 1.35
"""How much more a model's output takes than the bicubic sample, with its log."""
STORE_BYTES = 100 << 20


def bytes_needed(output: Output) -> int:
    """From how well an even spread of samples compresses, which are enlarged with no model."""
    from PIL import Image

    source, made = output.slide.source, output.provenance
    window, scale = (Region(*made.region), made.scale) if made else (source.bounds, 1)
    width, height = (min(length, SAMPLE_SIDE // scale) for length in window.size)
    count = min(SAMPLES, -(-window.area // (width * height)))
    total = 0
    for index in range(count):
        x = window.x + int((window.width - width) * (index * 0.618034 % 1))
        y = window.y + int((window.height - height) * (index + 0.5) / count)
        sample = Image.fromarray(source.read_filling(Region(x, y, width, height))[0])
        enlarged = sample.resize((width * scale, height * scale), Image.Resampling.BICUBIC)
        total += len(output.format.encode(np.asarray(enlarged)[None, None], output.storage)[0])
    share = window.area / (count * width * height)
    return int(total * share * PYRAMID * (SHARPER if made else 1)) + min(STORE_BYTES, 3 * window.area)


def check_space(output: Output, written: int = 0) -> None:
    path = output.path
    free = shutil.disk_usage(next(folder for folder in path.absolute().parents if folder.exists())).free
    if free > 3 * PYRAMID * output.slide.bounds.area + STORE_BYTES:
        return
    if (needed := bytes_needed(output) - written) > free:
        raise OutputError(
            f"{path} needs about {needed / 1e6:,.0f} MB of disk, but {free / 1e6:,.0f} MB are free"
        )
