"""What holds for a model of any architecture."""

from pathlib import Path

import numpy as np
import pytest

import wsisr
from support import levels, log, tissue
from wsisr.errors import UsageError
from wsisr.evaluation.metrics import psnr
from wsisr.geometry import Region
from wsisr.models.star_rl.decisions import Episodes
from wsisr.records import SCALES, Degradation
from wsisr.slides.regions import mirrored_crop

every_scale = pytest.mark.parametrize("scale", SCALES)


@every_scale
def test_an_image_is_enlarged_logged_and_keeps_its_colour_in_any_precision(any_model, scale, tmp_path):
    model, pixels = wsisr.load_model(any_model), tissue(300 // scale + 7, 260 // scale + 3)
    whole, records = model.upscaler(scale).upscale(pixels)
    assert (whole.shape, whole.dtype) == ((len(pixels) * scale, pixels.shape[1] * scale, 3), np.uint8)
    assert sum(record["width"] * record["height"] for record in records) == whole.size // 3

    if Path(any_model).name != "paper":  # Random weights rate their choices alike, so rounding decides.
        for precision in ("float32", "bfloat16", "float16"):
            assert psnr(model.upscaler(scale, precision=precision).upscale(pixels)[0], whole) >= 50
        assert np.abs(whole.mean((0, 1)) - pixels.mean((0, 1))).max() < 0.5

    if model.card.kind.has_weights:
        (tmp_path / "saved").write_bytes(model.to_bytes())
        assert np.array_equal(wsisr.load_model(tmp_path / "saved").upscaler(scale).upscale(pixels)[0], whole)


@every_scale
@pytest.mark.parametrize("precision", ["auto", "float32"])
def test_a_tile_alone_is_that_tile_in_a_batch_to_the_last_bit(any_model, scale, precision):
    tiler = wsisr.load_model(any_model).tiler(
        scale, Degradation(0.25), patches=9, device="cpu", precision=precision
    )
    side = tiler.upscaler.tile_input_px
    pixels = tissue(3 * side - 5, side)
    bounds = Region(0, 0, pixels.shape[1], side)

    def enlarged(part):
        return tiler.enlarge(mirrored_crop(pixels, tiler.context(part)), part, bounds, bounds.size)

    together = enlarged(bounds)
    for index, record in enumerate(together.records(together.area)):
        alone = enlarged(Region(index * side, 0, side, side))
        assert np.array_equal(alone.canvas, together.pixels(alone.area))
        assert alone.records(alone.area) == [record]
        # One bit of a strength moves only one pixel in millions, so the strengths themselves are compared.
        if isinstance(decisions := together.batches[0].decisions, Episodes):
            strengths = decisions.patches.strengths[decisions.patches.tile == index]
            assert np.array_equal(alone.batches[0].decisions.patches.strengths, strengths)


def test_every_command_takes_it(any_model, slide, out, tmp_path):
    options = {"model": any_model, "region": (300, 20, 150, 100), "compression": "deflate"}
    assert [wsisr.upscale(slide, out, **options).status for _ in range(2)] == ["done", "skipped"]
    assert levels(out)[0].shape == (200, 300, 3)
    assert log(out)[0]["tile"] == wsisr.load_model(any_model).card.settings.tile_output_px
    assert wsisr.explain(out, slide, (5, 5), model=any_model).largest_difference == 0
    assert wsisr.report(out, slide, tmp_path / "page.html").output.psnr > 25


@pytest.mark.parametrize("arguments", [{"precision": "half"}, {"precision": None}, {"device": "gpu"}])
def test_a_wrong_precision_or_device_is_named(arguments):
    with pytest.raises(UsageError, match=next(iter(arguments))):
        wsisr.load_model("linear").upscaler(**arguments)
