"""Fine-tunes on pairs with a blur and a misalignment new to the shipped weights, and scores other cores."""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import wsisr

sys.path.append(str(Path(__file__).parents[1]))
from scan_sets import Scanner, build_scan_set


def scan_set(folder, paths, rng):
    for path in paths:
        coarse = Scanner(
            ratio=2.06,
            blur=0.75,
            shift=tuple(rng.uniform(-4, 4, 2)),
            rotation=rng.uniform(-1.5, 1.5),
            gain=(1, 0.94, 0.97),
            gamma=1.08,
            noise=1.5,
        )
        core = {path.stem: np.asarray(Image.open(path).convert("RGB"))}
        build_scan_set(folder, core, {"20x": coarse, "40x": Scanner()})
    return folder


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path, help="images to make the lab's cores from")
    parser.add_argument("held_out", type=Path, help="images to make other cores from")
    parser.add_argument("--model", default="star-rl")
    parser.add_argument("--minutes", default=10, type=float)
    options = parser.parse_args()
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch:
        lab = scan_set(Path(scratch, "tma"), sorted(options.train.rglob("*.webp"))[::10], rng)
        other = scan_set(Path(scratch, "other"), sorted(options.held_out.rglob("*.webp")), rng)
        tuned = wsisr.train(
            lab, Path(scratch, "tuned"), model=options.model, minutes=options.minutes, notify=print
        )
        print(tuned)
        for score in wsisr.evaluate(other, [options.model, tuned.output], metrics=["psnr"], notify=print):
            print(Path(score.method).name, len(score.images), score.means, score.intervals["gain"])
