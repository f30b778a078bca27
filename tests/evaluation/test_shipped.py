"""The quality of the shipped weights. The floors are for linear, star-rl, rcnn and rcnn-large."""

from pathlib import Path
from statistics import fmean

import numpy as np
import pytest

import wsisr
from slide_files import SHARED, needs_shared, read_all
from support import NETWORKS
from wsisr.data.simulation.protocols import STANDARD
from wsisr.records import SCALES

pytestmark = needs_shared
TEST = SHARED / "data" / "test"


def gains(inputs, **options):
    """Of each model, by the image's source or the pair's folder."""
    found = {}
    for score in wsisr.evaluate(inputs, NETWORKS, metrics=["psnr"], **options):
        for name, values in score.images.items() if score.method in ("linear", *NETWORKS) else ():
            group = Path(name).name.split("_")[0] if score.simulated else Path(name).parents[1].name
            found.setdefault(score.method, {}).setdefault(group, []).append(values["gain"])
    return list(found.values())


def check(found, floors):
    means = [fmean(gain for group in model.values() for gain in group) for model in found]
    assert all(mean >= floor for mean, floor in zip(means, floors, strict=True)), means
    assert means[3] >= means[2] - 0.05


def worst(found):
    return min(fmean(group) for model in found for group in model.values())


def test_on_real_pairs_every_model_beats_bicubic_in_every_folder():
    check(found := gains(SHARED / "pairs"), (0.3, 0.3, 0.3, 0.3))
    assert len(found[0]) == 4 and worst(found) > 0


@pytest.mark.parametrize(
    ("scale", "protocol", "floors"),
    [
        (2, "scanner", (0.43, 0.55, 0.66, 0.74)),
        (2, "resaved", (0.3, 0.4, 0.5, 0.64)),
        (2, "noisy", (1.2, 1.3, 1.4, 1.5)),
        (2, "sharpened", (0, 0, 0, 0)),
        (2, "bicubic", (1.5, 1.5, 1.5, 1.8)),
        (2, "blur", (2.6, 2.6, 2.6, 2.6)),
        (4, "scanner", (0.38, 0.5, 0.62, 0.7)),
        (8, "resaved", (0, 0, 0, 0)),
    ],
)
def test_as_written_with_default_options(scale, protocol, floors):
    check(found := gains(TEST, protocol=protocol, scale=scale), floors)
    assert protocol == "sharpened" or worst(found) > 0


@pytest.mark.parametrize(
    ("scale", "protocol", "floors"),
    [
        (2, "bicubic", (2.2, 2.32, 2.35, 2.53)),
        (2, "blur", (3.8, 3.94, 3.95, 4.15)),
        (2, "scanner", (0.62, 0.72, 0.77, 0.9)),
        (4, "bicubic", (0.94, 1.12, 1.21, 1.36)),
    ],
)
def test_with_the_true_blur(scale, protocol, floors):
    check(gains(TEST, protocol=protocol, scale=scale, true_blur=True), floors)


@pytest.mark.parametrize("name", ["linear", *NETWORKS])
@pytest.mark.parametrize("scale", SCALES)
def test_the_most_vivid_stains_keep_their_colour(name, scale):
    truths = sorted(map(read_all, TEST.iterdir()), key=lambda image: np.ptp(image.mean((0, 1))))[-4:]
    upscaler = wsisr.load_model(name).upscaler(scale)
    for low, _ in (STANDARD[protocol](x, scale) for x in truths for protocol in ("resaved", "noisy")):
        assert upscaler.upscale(low)[0].mean((0, 1)) == pytest.approx(low.mean((0, 1)), abs=0.55)
