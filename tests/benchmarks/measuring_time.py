"""What measuring costs: in each format, on large slides, and on a batch of small images."""

import os
import tempfile
import time
from pathlib import Path
from statistics import median
from unittest import mock

from assemble import assemble
from breadth import inputs, many_images
from measure import WSISR, measure

import wsisr

UNMEASURED = """
import wsisr.upscaled.slide
from wsisr.records import Measures
wsisr.upscaled.slide.measure_slide = lambda *_: {!r}
"""


def slides(root):
    paths = inputs(root / "formats", (4800, 2880))
    for share in (0.35, 0.01):
        paths[f"40,000×30,000, {share:.0%} tissue"] = assemble(root / f"{share}.svs", 40000, 30000, share)
    for name, path in paths.items():
        with wsisr.open_slide(path) as slide:
            started = time.perf_counter()
            wsisr.measure(slide)
            print(f"{name:30} {time.perf_counter() - started:.2f} s", flush=True)


def batch(root):
    """As a command, and again with every process told the measures of the images as one."""
    images, as_one = many_images(root)
    (root / "sitecustomize.py").write_text(UNMEASURED.format(wsisr.measure(as_one)))

    def seconds(**environment):
        with mock.patch.dict(os.environ, environment):
            return measure(WSISR, "upscale", images, "-o", root / "out", "--overwrite").seconds

    rounds = [(seconds(), seconds(PYTHONPATH=str(root))) for _ in range(3)]
    measured, unmeasured = map(median, zip(*rounds, strict=True))
    print(f"200 images of 256 px: {measured:.2f} s, and {unmeasured:.2f} s with no measuring")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        batch(Path(scratch))
        slides(Path(scratch))
