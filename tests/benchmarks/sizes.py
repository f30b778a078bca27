"""The size and loss of default outputs, for JPEG sources that are simulated from a folder of images."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from defaults import read
from PIL import Image

import wsisr
from wsisr.data.simulation.protocols import defocused
from wsisr.evaluation.cases import inner
from wsisr.evaluation.metrics import psnr

SIDE = 256
SOURCES = {
    "4:2:0": ({"subsampling": "4:2:0"}, (30, 50, 70, 80, 90)),
    "4:4:4": ({"subsampling": "4:4:4"}, (50, 80, 98)),
    "RGB": ({"keep_rgb": True}, (30, 70, 85, 89)),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path)
    parser.add_argument("--model", default="star-rl")
    options = parser.parse_args()
    crops = [read(path)[:SIDE, :SIDE] for path in sorted(options.images.iterdir())]
    truth = np.vstack(
        [np.hstack([crops[(8 * row + at) % len(crops)] for at in range(8)]) for row in range(8)]
    )
    print("source: times its size by default, and with --quality 90; the default's dB against that")
    with tempfile.TemporaryDirectory() as scratch:
        source, output = Path(scratch, "in.jpg"), Path(scratch, "out.ome.tiff")
        for name, (coding, qualities) in SOURCES.items():
            for quality in qualities:
                Image.fromarray(defocused(truth, 2)).save(source, quality=quality, **coding)
                sizes, scores = [], []
                for given in (None, 90):
                    wsisr.upscale(source, output, model=options.model, quality=given, overwrite=True)
                    sizes.append(output.stat().st_size / source.stat().st_size)
                    scores.append(psnr(inner(truth), inner(read(output))))
                print(f"{name} {quality}: {sizes[0]:.2f}, {sizes[1]:.1f}; {scores[0] - scores[1]:+.2f}")
