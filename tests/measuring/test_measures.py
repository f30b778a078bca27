"""What is measured of a scan, and that nothing but its pixels and its container changes that."""

import math
from dataclasses import asdict, replace
from unittest import mock

import imagecodecs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

import slide_files
import wsisr
from support import cli, glass, log, png, results, tissue
from wsisr.data.images import resized
from wsisr.measuring.meter import MAX_NOISE, MAX_SHARPENING
from wsisr.measuring.sample import CROPS, PROBES, measure_image
from wsisr.measuring.words import WEAK_EVIDENCE
from wsisr.models.checkpoint import read_checkpoint
from wsisr.records import LOSSLESS, MAX_BLUR, Degradation
from wsisr.writing.finished import read_provenance

METER = read_checkpoint("linear").meter


def measured(pixels, **container):
    return measure_image(np.ascontiguousarray(pixels), Degradation(**container), METER)


def as_pixels(image):
    return image.round().clip(0, 255).astype(np.uint8)


def softened(pixels, sigma):
    return as_pixels(gaussian_filter(pixels.astype(float), sigma, axes=(0, 1)))


def through_jpeg(pixels, quality, **options):
    return imagecodecs.jpeg8_decode(
        imagecodecs.jpeg8_encode(np.ascontiguousarray(pixels), quality, **options)
    )


@pytest.mark.parametrize("sigma", [2, 5])
def test_noise_in_brightness_is_told_from_noise_in_colour(sigma):
    clean, rng = softened(tissue(300, 300), 0.6), np.random.default_rng(0)
    grey = measured(as_pixels(clean + rng.normal(0, sigma, (300, 300, 1))))
    white = measured(as_pixels(clean + rng.normal(0, sigma, (300, 300, 3))))
    assert grey.noise == pytest.approx(sigma, rel=0.35) and grey.colour_noise < sigma / 2
    # Luma and chroma each hold about two thirds of the σ of three independent channels.
    assert (white.noise, white.colour_noise) == pytest.approx((0.66 * sigma, 0.64 * sigma), rel=0.35)
    assert measured(clean).noise < 0.7


@given(st.integers(30, 85), st.integers(0, 15), st.integers(0, 15))
def test_earlier_jpeg_is_found_wherever_its_grid_lies(quality, x, y):
    found = measured(through_jpeg(tissue(272, 272), quality)[y:, x:])
    assert (found.quality, found.coding) == (pytest.approx(quality, abs=4), "subsampled")


@pytest.mark.parametrize(
    ("coding", "options"), [("rgb", {"outcolorspace": "RGB"}), ("ycbcr", {"subsampling": "444"})]
)
def test_its_colour_coding_is_found_too(coding, options):
    found = measured(through_jpeg(slide_files.texture(256, 256) // 2 + tissue(256, 256) // 2, 70, **options))
    assert (found.quality, found.coding) == (pytest.approx(70, abs=4), coding)


def test_heavy_compression_shows_under_the_containers_light_one():
    twice = through_jpeg(through_jpeg(tissue(272, 272), 40)[3:, 5:], 92)
    assert measured(twice, quality=92, coding="subsampled").quality == pytest.approx(40, abs=5)
    assert measured(tissue(256, 256), quality=85, coding="ycbcr").quality == 85


@pytest.mark.parametrize(
    "pixels",
    [tissue(256, 256), glass(256, 256)],
    ids=["tissue", "glass"],
)
def test_no_compression_is_found_where_there_was_none(pixels):
    assert measured(pixels).quality == LOSSLESS


def test_sharpening_and_softness_are_seen():
    scan = resized(tissue(512, 512), 0.5).astype(float)
    none, strong, harsh = (
        measured(as_pixels(scan + amount * (scan - gaussian_filter(scan, 1, axes=(0, 1))))).sharpening
        for amount in (0, 1.3, 2)
    )
    assert none < 0.2 < strong < 0.8 < harsh
    softness = [measured(softened(tissue(256, 256), sigma)).softness for sigma in (0, 1, 2)]
    assert softness[0] + 0.2 < softness[1] < softness[2] - 0.5


def test_a_small_crop_and_bare_glass_are_weak_evidence():
    assert measured(tissue(256, 256)).evidence > 0.9
    assert max(measured(pixels).evidence for pixels in (tissue(24, 24), glass(600, 600))) < WEAK_EVIDENCE


def test_scarce_tissue_is_found_and_glass_gives_the_noise():
    pixels = glass(2600, 2000, noise=3)
    pixels[1300:1700, 500:900] = tissue(400, 400)
    found = measured(pixels)
    assert found.evidence == 1 and found.noise == pytest.approx(2, rel=0.2)


@given(st.integers(1, 200), st.integers(1, 200), st.sampled_from(["tissue", "noise", "black", "stripes"]))
def test_any_image_has_measures_within_their_ranges(width, height, kind):
    pixels = {
        "tissue": tissue(width, height),
        "noise": np.random.default_rng(0).integers(256, size=(height, width, 3)),
        "black": np.zeros((height, width, 3)),
        "stripes": np.indices((height, width, 3))[1] % 2 * 255,
    }[kind]
    found = measured(pixels.astype(np.uint8))
    assert 0 <= found.blur <= MAX_BLUR and 0 <= found.sharpening <= MAX_SHARPENING
    assert 0 <= found.noise <= MAX_NOISE and 0 <= found.colour_noise <= MAX_NOISE
    assert 0 <= found.evidence <= 1 and math.isfinite(found.softness)


def test_little_of_a_large_slide_is_read(tmp_path):
    path = slide_files.tiff(tmp_path / "glass.tif", np.tile(glass(256, 256), (16, 16, 1)), tile=256)
    with wsisr.open_slide(path) as slide, mock.patch.object(slide, "read", side_effect=slide.read) as read:
        wsisr.measure(slide)
    assert read.call_count <= PROBES + CROPS
    assert sum(call.args[0].area for call in read.call_args_list) < 0.03 * 4096**2


def test_region_block_threads_model_and_store_change_nothing(slide, out, tmp_path):
    expected = wsisr.measure(slide)
    wsisr.tile(slide, store := tmp_path / "store.ome.zarr")
    for source, options in (
        (slide, {"region": (650, 450, 20, 20), "model": "rcnn"}),
        (slide, {"block": 512, "threads": 3, "model": "linear"}),
        (store, {"region": (0, 0, 64, 64), "scale": 4}),
    ):
        wsisr.upscale(source, out, overwrite=True, **options)
        assert read_provenance(out).measures == expected
        assert log(out)[0]["provenance"]["measures"] == asdict(expected)


def test_a_given_blur_replaces_only_the_measured_one_and_is_another_setting(slide, out):
    measures, options = wsisr.measure(slide), {"model": "linear", "region": (0, 0, 64, 64)}
    wsisr.upscale(slide, out, blur=measures.blur, **options)
    assert read_provenance(out).measures == replace(measures, blur_given=True)
    with pytest.raises(wsisr.WsisrError, match="as measured"):
        wsisr.upscale(slide, out, **options)
    wsisr.upscale(slide, out, blur=0.9, update=True, **options)
    assert read_provenance(out).blur == read_provenance(out).measures.blur == 0.9


def test_skipping_and_a_dry_run_measure_nothing(slide, out, tmp_path):
    wsisr.upscale(slide, out, model="linear")
    with mock.patch("wsisr.upscaled.slide.measure_slide", side_effect=AssertionError):
        assert wsisr.upscale(slide, out, model="linear").status == "skipped"
        assert wsisr.upscale(slide, tmp_path / "other.ome.tiff", dry_run=True).status == "planned"


def test_a_corrupt_tile_in_the_sample_does_not_fail_a_region_elsewhere(tmp_path, out):
    path = slide_files.tiff(tmp_path / "bad.tif", tissue(1536, 128), tile=128, compression="zlib")
    for index in range(5, 12):
        slide_files.corrupt_tile(path, index)
    assert wsisr.upscale(path, out, model="linear", region=(0, 0, 50, 50)).status == "done"
    assert read_provenance(out).measures.evidence > 0.9


def test_info_gives_the_measures_in_words_and_as_keys(tmp_path, out):
    path = png(tmp_path / "resaved.png", through_jpeg(tissue(256, 256), 50))
    (line,) = results(cli("info", path, "--measure", "--json"))
    assert line["measures"] == asdict(wsisr.measure(path))
    said = cli("info", path, "--measure").stdout
    assert all(words in said for words in ("like JPEG quality 50", "grey levels", "unsharp mask", "softness"))
    assert "measured" not in cli("info", path).stdout
    wsisr.upscale(path, out, model="linear")
    assert "like JPEG quality 50" in cli("info", out).stdout
