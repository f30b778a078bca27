"""Estimates the disk that an output needs."""

from __future__ import annotations

import shutil
from pathlib import Path

import numpy as np

from wsisr.errors import OutputError
from wsisr.geometry import Region
from wsisr.slides import Slide
from wsisr.upscaled.plan import Plan
from wsisr.writing.formats.codecs import encode

SAMPLES = 48
SAMPLE_SIDE = 256
PYRAMID = 4 / 3
SHARPER = 1.35
"""How much more a model's output takes than the bicubic sample, with its log."""
STORE_BYTES = 100 << 20


def bytes_needed(slide: Slide, plan: Plan) -> int:
    """From how well an even spread of samples compresses."""
    from PIL import Image

    window, image = plan.window, plan.image
    width, height = (min(length, SAMPLE_SIDE // plan.scale) for length in window.size)
    count = min(SAMPLES, -(-window.area // (width * height)))
    total = 0
    for index in range(count):
        x = window.x + int((window.width - width) * (index * 0.618034 % 1))
        y = window.y + int((window.height - height) * (index + 0.5) / count)
        sample = Image.fromarray(slide.read_filling(Region(x, y, width, height))[0])
        enlarged = sample.resize((width * plan.scale, height * plan.scale), Image.Resampling.BICUBIC)
        total += len(encode(np.asarray(enlarged), image.compression, image.quality))
    share = window.area / (count * width * height)
    return int(total * share * PYRAMID * (SHARPER if plan.provenance else 1)) + min(
        STORE_BYTES, 3 * window.area
    )


def check_space(slide: Slide, plan: Plan, output: Path, written: int = 0) -> None:
    free = shutil.disk_usage(next(folder for folder in output.absolute().parents if folder.exists())).free
    if free > 3 * PYRAMID * plan.image.size.area + STORE_BYTES:
        return
    if (needed := bytes_needed(slide, plan) - written) > free:
        raise OutputError(
            f"{output} needs about {needed / 1e6:,.0f} MB of disk, but {free / 1e6:,.0f} MB are free"
        )
