"""What the tests of the pipeline and the models share."""

import json
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

import numpy as np
import tifffile
import torch
from PIL import Image
from skimage.data import immunohistochemistry

from toys.architecture import Toy, ToySettings
from wsisr.models.checkpoint import WEIGHTS, Card
from wsisr.training.recipe import read_recipe
from wsisr.upscaled.model import Model
from wsisr.writing.finished import log_of

ROOT = Path(__file__).parents[1]
WSISR = str(Path(sys.executable).with_name("wsisr"))
NETWORKS = ["star-rl", "rcnn", "rcnn-large"]


@cache
def _sharp():
    return np.asarray(Image.fromarray(immunohistochemistry()).resize((300, 300), Image.Resampling.BICUBIC))


def glass(width, height, seed=0, noise=1.5):
    noisy = np.random.default_rng(seed).normal((242, 240, 244), noise, (height, width, 3))
    return noisy.round().clip(0, 255).astype(np.uint8)


def tissue(width, height, glass_from=None, seed=0):
    """Real tissue, mirrored to any size. Each seed starts elsewhere in it."""
    skip = 37 * seed % 300
    pixels = np.pad(_sharp(), ((0, height), (0, width), (0, 0)), "symmetric")[skip:, skip:][
        :height, :width
    ].copy()
    if glass_from is not None:
        pixels[:, glass_from:] = glass(width - glass_from, height, seed)
    return pixels


def png(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, compress_level=1)
    return path


def levels(path):
    with tifffile.TiffFile(path) as tiff:
        return [level.asarray().reshape(level.keyframe.shape) for level in tiff.series[0].levels]


def log(output):
    """The header and the tiles."""
    header, *tiles = map(json.loads, log_of(output).read_text().splitlines())
    return header, tiles


def cli(*arguments, status=0, **options):
    done = subprocess.run([WSISR, *map(str, arguments)], capture_output=True, timeout=240, **options)
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    assert "Traceback" not in done.stderr
    assert done.returncode == status, done.stderr
    return done


def results(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return value


def paper_model():
    """The paper's architecture with random weights, which take every kind of action."""
    torch.manual_seed(0)
    model = Model.untrained(Card("star-rl", read_recipe(WEIGHTS / "star-rl-paper.toml").settings))
    with torch.no_grad():
        for head in model.net.heads:
            head.matrix.normal_(0, 0.3)
        model.net.managers.temporal[-1].bias.fill_(3)
    return model


def toy_model():
    settings = ToySettings(tile_output_px=128, radius=2)
    return Model(Card("toy", settings), Toy(settings))
