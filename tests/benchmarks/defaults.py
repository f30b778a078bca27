"""Scores real files as `wsisr upscale` writes them by default, with their shift in colour."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import wsisr
from wsisr.data.images import resized
from wsisr.data.simulation.protocols import STANDARD, defocused
from wsisr.evaluation.cases import inner
from wsisr.evaluation.metrics import psnr


def read(path):
    with wsisr.open_slide(path) as slide:
        return slide.read(slide.bounds)


def as_written(images, protocol, model, scale=2):
    """The mean gain over bicubic in dB, and the largest mean shift of a channel in grey levels."""
    gains, shifts = [], []
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "in.jpg" if protocol == "scanner" else "in.png")
        for truth in map(read, images):
            low = defocused(truth, scale) if protocol == "scanner" else STANDARD[protocol](truth, scale)[0]
            Image.fromarray(low).save(source, quality=80, subsampling="4:2:0")
            output = wsisr.upscale(
                source, Path(scratch, "o.ome.tiff"), model=model, scale=scale, overwrite=True
            ).output
            low, result = read(source), read(output)
            gains.append(psnr(inner(truth), inner(result)) - psnr(inner(truth), inner(resized(low, scale))))
            shifts.append(np.abs(result.mean((0, 1)) - low.mean((0, 1))).max())
    return np.mean(gains), max(shifts)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path)
    parser.add_argument("--scale", default=2, type=int)
    parser.add_argument("--models", default="linear,star-rl,rcnn,rcnn-large")
    options = parser.parse_args()
    print(f"{'dB (largest colour shift)':26}", *(f"{protocol:13}" for protocol in STANDARD))
    for model in options.models.split(","):
        scores = (
            as_written(sorted(options.images.iterdir()), each, model, options.scale) for each in STANDARD
        )
        print(f"{model:26}", *(f"{gain:5.2f} ({shift:.2f}) " for gain, shift in scores))
