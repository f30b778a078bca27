"""The camera that training simulates."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from support import tissue
from wsisr.data.images import resized
from wsisr.data.samples import Sample
from wsisr.data.simulation.camera import Camera, Codec
from wsisr.data.simulation.protocols import STANDARD
from wsisr.data.simulation.shots import Simulated
from wsisr.evaluation.metrics import psnr
from wsisr.models.tensors import to_float
from wsisr.records import SCALES, Degradation

TRUTH = tissue(128, 128)


def scanned(camera, truth=TRUTH):
    rng = np.random.default_rng(0)
    return camera.record(camera.focus(to_float(torch.tensor(truth)[None]).contiguous(), 2, rng)[0], rng)


@pytest.mark.parametrize(
    ("protocol", "camera", "least"),
    [
        ("bicubic", Camera(), 52),
        ("blur", Camera(blur=0.37, three_taps=True), 52),
        ("sharpened", Camera(amount=0.8), 46),
        ("scanner", Camera(blur=0.4, codecs=(Codec(80, "subsampled"),)), 38),
    ],
)
def test_training_can_degrade_as_scoring_does(protocol, camera, least):
    assert psnr(STANDARD[protocol](TRUTH, 2)[0][4:-4, 4:-4], scanned(camera)[4:-4, 4:-4]) > least


@pytest.mark.parametrize(
    "part",
    [
        {"softness": 1},
        {"aberration": 0.5},
        {"fringes": 0.8},
        {"box": True},
        {"mosaic": True},
        {"noise": 2},
        {"luma_noise": 2},
        {"blotches": 2},
        {"chroma_blur": 1},
        {"amount": 1, "luma_only": True},
        {"codecs": (Codec(0, "ycbcr", wavelet_db=35),)},
        {"codecs": (Codec(50, "rgb"), Codec(90, "subsampled", shift=(3, 5)))},
    ],
    ids=lambda part: "+".join(part),
)
def test_each_part_changes_the_scan_but_not_its_colour(part):
    plain, changed = scanned(Camera(blur=0.3)), scanned(Camera(blur=0.3, **part))
    assert 20 < psnr(plain, changed) < 55
    assert changed.mean((0, 1)) == pytest.approx(plain.mean((0, 1)), abs=0.7)


def test_dead_pixels_are_black_or_white_and_a_resaved_file_hides_its_compression():
    dead = scanned(Camera(dead=0.02), np.full((128, 128, 3), 100, np.uint8))
    assert np.isin(dead, (0, 255)).mean() == pytest.approx(0.02, abs=0.008)
    codecs = (Codec(60, "rgb"),)
    assert [Camera(codecs=codecs, hidden=x).container for x in (False, True)] == [
        Degradation(0, 60),
        Degradation(),
    ]


@given(st.integers(0, 1000), st.sampled_from(SCALES))
def test_a_shot_has_a_truth_at_each_doubling_that_lies_on_its_scan(seed, scale):
    data = Simulated([Sample(0, "", frozenset(), images=[tissue(300, 200)])], 0.5)
    images = data.shoot(np.random.default_rng(seed), scale).images
    assert list(images) == [factor for factor in (1, *SCALES) if factor <= scale]
    coarse = resized(images[1], 1 / 4)
    assert all(psnr(coarse, resized(image, 1 / 4 / factor)) > 27 for factor, image in images.items())


def test_a_share_of_specimens_can_be_made_more_vivid():
    def chroma(share):
        data = Simulated([Sample(0, "", frozenset(), images=[tissue(300, 300)])], 0.5, share)
        shots = [data.shoot(np.random.default_rng(seed), 2) for seed in range(12)]
        return np.mean([np.ptp(shot.images[2], 2).mean() for shot in shots])

    assert chroma(1) > 1.4 * chroma(0)
