"""How a slide is cut up never shows in the result."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image

import wsisr
from support import levels, log, png, tissue
from wsisr.data.images import resized
from wsisr.evaluation.metrics import psnr
from wsisr.records import Degradation


def run(source, output, **options):
    wsisr.upscale(source, output, compression="deflate", overwrite=True, **options)
    return levels(output)


@pytest.mark.parametrize(("model", "scale"), [("star-rl", 2), ("rcnn", 2), ("star-rl", 4), ("rcnn", 4)])
def test_a_region_at_odd_offsets_matches_the_whole_to_its_edge(slide, out, model, scale):
    whole = run(slide, out, model=model, scale=scale)[0]
    part = run(slide, out, model=model, scale=scale, region=(101, 67, 333, 215))[0]
    expected = whole[67 * scale : 282 * scale, 101 * scale : 434 * scale]
    rim = np.ones(part.shape[:2], bool)
    rim[4:-4, 4:-4] = False
    assert psnr(expected, part) >= 50
    assert psnr(expected[rim][None], part[rim][None]) >= 50


def test_block_size_and_threads_change_no_level(slide, out):
    first = run(slide, out, block=2048, threads=1)
    for level, other in zip(first, run(slide, out, block=512, threads=8), strict=True):
        assert psnr(level, other) >= 50


def test_the_same_settings_give_the_same_pixels_and_log(slide, out):
    first, lines = run(slide, out, block=512, threads=3), log(out)
    assert all(map(np.array_equal, first, run(slide, out, block=512, threads=3), strict=True))
    assert log(out) == lines


@pytest.mark.parametrize("model", ["star-rl", "rcnn"])
def test_the_error_at_tile_and_patch_borders_is_like_the_error_elsewhere(model):
    truth = tissue(1100, 1100)
    result = wsisr.load_model(model).upscaler(2, Degradation()).upscale(resized(truth, 0.5))[0]
    error = np.square(result - truth.astype(float)).mean(2)[8:-8, 8:-8]
    near = (np.arange(8, 1092) + 2) % 64 < 4
    border = near[:, None] | near
    assert error[border].mean() <= 1.1 * error[~border].mean()


@given(
    st.integers(1, 300), st.integers(1, 300), st.sampled_from([2, 4, 8]), st.sampled_from(["star-rl", "rcnn"])
)
@example(1, 1, 2, "star-rl")
@example(1, 257, 8, "rcnn")
@example(257, 2, 2, "star-rl")
def test_any_size_works(tmp_path_factory, width, height, scale, model):
    folder, pixels = tmp_path_factory.mktemp("size"), tissue(width, max(1, 2 * height // scale))
    images = run(png(folder / "in.png", pixels), folder / "out.ome.tiff", scale=scale, model=model, block=512)
    assert psnr(resized(pixels, scale), images[0]) > 24
    assert max(images[-1].shape) <= 512
    for level, image in enumerate(images[1:]):
        assert psnr(np.asarray(Image.fromarray(images[level]).reduce(2)), image) > 48
