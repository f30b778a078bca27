"""Checks the measures. DATA holds train/, with a folder for each source, and val/ and test/."""

import argparse
import re
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import numpy as np
from scipy.ndimage import gaussian_filter

import wsisr
from wsisr.data.images import resized
from wsisr.data.samples import Samples
from wsisr.data.simulation.protocols import STANDARD
from wsisr.evaluation.cases import inner
from wsisr.evaluation.metrics import psnr
from wsisr.measuring.sample import measure_image
from wsisr.models.checkpoint import WEIGHTS

NAMES = ("blur", "quality", "noise", "colour_noise", "sharpening")


def truths(folder):
    samples = Samples([folder], print).take(256, 1, 0)
    return [image[:256, :256] for sample in samples for image in sample.images if min(image.shape[:2]) >= 256]


def readings(options):
    """The tenth, middle and ninetieth percentile of what is measured on each protocol."""
    model, images = wsisr.load_model(options.model), truths(options.data / options.split)
    print(f"{'':10}", *(f"{name:20}" for name in NAMES))
    for name, protocol in STANDARD.items():
        found = [measure_image(*protocol(image, 2), model.meter) for image in images]
        spreads = (np.percentile([getattr(each, key) for each in found], [10, 50, 90]) for key in NAMES)
        print(f"{name:10}", *("{:6.2f} {:6.2f} {:6.2f}".format(*spread) for spread in spreads))


def left_out(options):
    """The linear filter's gain on a source, when it and the meter were fitted without it, and as shipped."""
    sources = sorted((options.data / "train").iterdir())
    for source in (each for each in sources if each.name in options.sources):
        path, others = options.work / f"{source.name}.safetensors", options.work / f"not-{source.name}"
        if not path.exists():
            for file in (file for each in sources if each != source for file in each.iterdir()):
                others.mkdir(parents=True, exist_ok=True)
                (others / file.name).unlink(missing_ok=True)
                (others / file.name).symlink_to(file.resolve())
            text = re.sub(r"steps = \d+", f"steps = {options.steps}", (WEIGHTS / "linear.toml").read_text())
            (config := path.with_suffix(".toml")).write_text(text)
            wsisr.train(others, path, config=config, threads=options.threads)
        for name in STANDARD:
            files = sorted(source.iterdir())
            scores = wsisr.evaluate(
                files[:: -(-len(files) // 12)], path, protocol=name, metrics=["psnr"], threads=options.threads
            )
            print(
                f"{source.name:10} {name:10}",
                *(f"{x.means['gain']:6.2f}" for x in scores[:-3:-1]),
                flush=True,
            )


def focus(options):
    """Gains on a slide of which a third is out of focus: with its measures, and with each part's softness."""
    model, images = wsisr.load_model(options.model), truths(options.data / options.split)
    soft = [gaussian_filter(x, 2 * (i % 3 == 0), axes=(0, 1)) for i, x in enumerate(images)]
    for finer, wanted in (("in focus", images), ("as soft", soft)):
        for name in ("scanner", "blur"):
            scans = [STANDARD[name](image, 2) for image in soft]
            whole = measure_image(np.hstack([low for low, _ in scans] * 2), scans[0][1], model.meter)
            gains = []
            for (low, container), truth in zip(scans, wanted, strict=True):
                local = replace(whole, softness=measure_image(low, container, model.meter).softness)
                results = resized(low, 2), *(model.upscaler(2, x).upscale(low)[0] for x in (whole, local))
                plain, *scores = (psnr(inner(truth), inner(result)) for result in results)
                gains.append([score - plain for score in scores])
            print(
                f"{name:8} the finer scan {finer:9}", *(f"{fmean(x):6.2f}" for x in zip(*gains, strict=True))
            )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (readings, left_out, focus)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", default="val")
    parser.add_argument("--model", default="rcnn")
    parser.add_argument("--sources", default=["tnbc", "nuinsseg"], nargs="+")
    parser.add_argument("--steps", default=24000, type=int)
    parser.add_argument("--threads", type=int)
    parser.add_argument("--work", default="build/measures", type=Path)
    options = parser.parse_args()
    print(parts[options.part].__doc__)
    parts[options.part](options)
