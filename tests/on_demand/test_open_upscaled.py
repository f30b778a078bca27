"""`wsisr.open_upscaled`."""

import copy
import io
import json
import os
import pickle
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import openslide
import psutil
import pytest
from openslide.deepzoom import DeepZoomGenerator
from PIL import Image

import slide_files
import wsisr
from slide_files import PATIENT, SHARED, SRGB, distance, needs_shared
from support import levels, log, png, tissue, wait_for
from wsisr.errors import ModelError, SlideError, UsageError
from wsisr.geometry import Region
from wsisr.on_demand import pyramid
from wsisr.records import SCALES
from wsisr.upscaled.tiler import Tiler

SWAPPED = SRGB.replace(b"rXYZ", b"@XYZ").replace(b"bXYZ", b"rXYZ").replace(b"@XYZ", b"bXYZ")


def written(source, output, **options):
    wsisr.upscale(source, output, compression="deflate", **options)
    return levels(output)


def read(slide, region, level=0):
    return np.asarray(slide.read_region((region.x << level, region.y << level), level, region.size))


def whole(slide, level=0):
    return read(slide, Region(0, 0, *slide.level_dimensions[level]), level)[..., :3]


def cut(image, region):
    """As RGBA, transparent outside it."""
    opaque = Image.fromarray(image).convert("RGBA")
    return np.asarray(opaque.crop((region.x, region.y, region.right, region.bottom)))


def anywhere(luck, image):
    """A region that is as likely as not to cross an edge."""
    width, height = (luck.choice([1, luck.randint(1, 60), luck.randint(1, 400)]) for _ in "xy")
    x, y = (
        luck.choice([-luck.randint(0, side), length - luck.randint(0, side), *luck.sample(range(length), 2)])
        for side, length in ((width, image.shape[1]), (height, image.shape[0]))
    )
    return Region(x, y, width, height)


@pytest.fixture
def computed():
    """The tiles that reach the model or the glass, each time that they do."""
    tiles, enlarge = [], Tiler.enlarge

    def noting(*arguments):
        tiles.extend((enlarged := enlarge(*arguments)).tiles)
        return enlarged

    with mock.patch.object(Tiler, "enlarge", noting):
        yield tiles


@pytest.mark.parametrize("scale", SCALES)
def test_any_region_in_any_order_from_eight_threads_is_the_written_file(any_model, scale, tmp_path, out):
    luck = random.Random(f"{os.path.basename(any_model)} {scale}")  # noqa: PTH119
    width, height = luck.randint(1030, 1100) // scale, luck.randint(260, 400) // scale
    pixels = tissue(width + 40, height + 30, glass_from=width * 3 // 5, seed=luck.randrange(9))
    source = slide_files.svs(tmp_path / "in.svs", pixels)
    options = {"model": any_model, "scale": scale, "precision": luck.choice(["auto", "auto", "float32"])}
    options["region"] = luck.choice([None, (luck.randint(1, 40), luck.randint(1, 30), width, height)])
    expected = written(source, out, block=luck.choice([512, 2048]), **options)
    finer = range(scale.bit_length() - 1)
    reads = [(anywhere(luck, expected[level]), level) for level in luck.choices(finer, k=40)]
    with wsisr.open_upscaled(source, **options) as slide, ThreadPoolExecutor(8) as pool:
        assert slide.level_dimensions == tuple(image.shape[1::-1] for image in expected)
        for (region, level), got in zip(reads, pool.map(lambda each: read(slide, *each), reads), strict=True):
            assert np.array_equal(got, cut(expected[level], region)), (region, level)
        assert all(np.array_equal(whole(slide, level), expected[level]) for level in finer)


@needs_shared
def test_the_real_slide_tile_by_tile_is_the_written_file(out):
    source, region = SHARED / "slides" / "CMU-1-Small-Region.svs", (1024, 0, 1024, 2048)
    expected = written(source, out, region=region)[0]
    with wsisr.open_upscaled(source, region=region) as slide:
        assert slide.properties["openslide.objective-power"] == "40"
        for tile in log(out)[1]:
            place = Region(tile["x"], tile["y"], 256, 256)
            assert np.array_equal(read(slide, place), cut(expected, place))


@pytest.mark.parametrize(
    "options",
    [
        {"srgb": True},
        {"blur": 0.7, "patches": 3, "threshold": 0.1},
        {"mpp": 1.0, "target_mpp": 0.25},
        {"fill_corrupt": True},
    ],
)
def test_the_options_mean_what_they_mean_to_upscale(tmp_path, out, options):
    source = slide_files.tiff(tmp_path / "in.tif", tissue(200, 150), compression="zlib", iccprofile=SWAPPED)
    if "fill_corrupt" in options:
        slide_files.corrupt_tile(source, 5)
    with wsisr.open_upscaled(source, **options) as slide:
        assert np.array_equal(whole(slide), written(source, out, **options)[0])
        assert (slide.color_profile is None) == ("srgb" in options)


@pytest.mark.parametrize(("own_levels", "region"), [(1, None), (3, None), (3, (333, 101, 2001, 1203))])
def test_coarser_levels_are_the_scans_own_and_need_no_model(tmp_path, computed, own_levels, region):
    image = Image.fromarray(tissue(300, 170)).resize((2403, 1361), Image.Resampling.BICUBIC)
    source = slide_files.svs(tmp_path / "in.svs", np.asarray(image), levels=own_levels, quality=95)
    x, y, width, height = region or (0, 0, *image.size)
    scan = slide_files.read_all(source)[y : y + height, x : x + width]
    with wsisr.open_upscaled(source, region=region) as slide:
        assert np.array_equal(whole(slide, 1), scan)
        for level in range(2, slide.level_count):
            expected = np.asarray(Image.fromarray(scan).reduce(1 << (level - 1)))
            got = whole(slide, level)
            # Half a pixel out of place is twice as far off.
            assert distance(got, expected) < 0.4 * distance(expected[:, 1:], expected[:, :-1]) + 1
            place = Region(199, 90, 70, 33)
            with wsisr.open_upscaled(source, region=region) as again:
                assert np.array_equal(read(again, place, level), cut(got, place))
        thumbnail = slide.get_thumbnail((200, 200))
    assert (thumbnail.mode, thumbnail.width) == ("RGB", 200)
    assert distance(np.asarray(thumbnail), np.asarray(Image.fromarray(scan).resize(thumbnail.size))) < 4
    assert not computed


def test_it_describes_the_upscaled_slide_and_nothing_of_the_patient(tmp_path, out):
    source = slide_files.svs(tmp_path / "case-4711.svs", tissue(700, 500), mpp="0.5|AppMag = 20")
    wsisr.upscale(source, out, model="linear", scale=4)
    with wsisr.open_upscaled(source, "linear", 4) as slide:
        properties = dict(slide.properties)
        assert isinstance(slide, openslide.AbstractSlide) and not slide.associated_images
        assert (slide.dimensions, slide.level_downsamples) == ((2800, 2000), (1, 2, 4, 8))
        assert [slide.get_best_level_for_downsample(each) for each in (0.5, 1.9, 2, 7.9, 99)] == [
            0,
            0,
            1,
            2,
            3,
        ]
        assert "light" in slide.notices[0]
    assert properties[openslide.PROPERTY_NAME_MPP_X] == properties[openslide.PROPERTY_NAME_MPP_Y] == "0.125"
    assert properties[openslide.PROPERTY_NAME_OBJECTIVE_POWER] == "80"
    made = log(out)[0]["provenance"]
    assert all(
        properties[f"wsisr.{name}"] == made[name] for name in ("fingerprint", "model_sha256", "notice")
    )
    assert json.loads(properties["wsisr.region"]) == made["region"]
    assert not [text for text in (PATIENT, "perio", "4711") if text in repr(properties)]


def test_what_the_file_does_not_say_is_not_invented_and_a_store_says_what_its_source_did(tmp_path):
    with wsisr.open_upscaled(png(tmp_path / "in.png", tissue(20, 20))) as slide:
        assert not [name for name in slide.properties if "mpp" in name or "objective" in name]
        assert slide.color_profile is None
    source = slide_files.svs(tmp_path / "in.svs", tissue(64, 64), mpp="0.5|AppMag = 20")
    with (
        wsisr.open_upscaled(source) as first,
        wsisr.open_upscaled(wsisr.tile(source, tmp_path / "s").output) as second,
    ):
        assert first.properties == second.properties


def test_the_profile_comes_with_the_pixels(tmp_path):
    with wsisr.open_upscaled(
        slide_files.tiff(tmp_path / "in.tif", tissue(64, 64), iccprofile=SWAPPED)
    ) as slide:
        assert (
            slide.color_profile.profile.red_colorant
            != type(slide.color_profile)(io.BytesIO(SRGB)).profile.red_colorant
        )
        assert slide.read_region((0, 0), 0, (5, 5)).info["icc_profile"] == SWAPPED
        assert slide.get_thumbnail((9, 9)).info["icc_profile"] == SWAPPED


def test_outside_it_is_transparent_and_sizes_may_be_zero_or_from_numpy(slide, computed):
    with wsisr.open_upscaled(slide) as opened:
        for corner in ((-50, 0), (1400, 10), (0, 10**12)):
            assert not np.asarray(opened.read_region(corner, 0, (50, 20))).any()
        assert opened.read_region((5, 5), 0, (0, 7)).size == (0, 7)
        assert not computed
        assert opened.read_region(np.array([3, 4]), np.int64(0), np.array([6.0, 7.0])).size == (6, 7)


def test_deep_zoom_cuts_it_as_it_cuts_the_written_file(slide, out):
    written(slide, out)
    with wsisr.open_upscaled(slide) as opened, openslide.OpenSlide(out) as stored:
        ours, theirs = (DeepZoomGenerator(each, limit_bounds=True) for each in (opened, stored))
        assert ours.get_dzi("png") == theirs.get_dzi("png")
        for level, (across, down) in enumerate(ours.level_tiles):
            for address in np.ndindex(across, down):
                first, second = ours.get_tile(level, address), theirs.get_tile(level, address)
                assert first.size == second.size
                assert level < ours.level_count - 1 or first.tobytes() == second.tobytes()


def test_it_pickles_as_little_more_than_its_path_and_model(slide, monkeypatch):
    monkeypatch.chdir(slide.parent)
    with wsisr.open_upscaled(slide.name, "bicubic", 4, region=(10, 20, 300, 200)) as opened:
        expected, pickled = whole(opened), pickle.dumps(opened)
    monkeypatch.chdir("/")
    with pickle.loads(pickled) as again:
        assert np.array_equal(whole(again), expected) and len(pickled) < 2000


@pytest.mark.parametrize("copied", [copy.copy, copy.deepcopy])
def test_a_copy_outlives_its_original(slide, copied):
    with wsisr.open_upscaled(slide, "linear", fill_corrupt=True) as opened:
        expected, other = whole(opened), copied(opened)
    assert np.array_equal(whole(other), expected)


def test_closing_lets_a_read_under_way_finish_and_then_releases_the_file(slide):
    with wsisr.open_upscaled(slide, "linear") as opened:
        expected, enlarge = whole(opened), Tiler.enlarge
    opened = wsisr.open_upscaled(slide, "linear", fill_corrupt=True)
    with mock.patch.object(Tiler, "enlarge", lambda *arguments: opened.close() or enlarge(*arguments)):
        assert np.array_equal(whole(opened), expected)
    wait_for(lambda: str(slide) not in [file.path for file in psutil.Process().open_files()], 20)


def test_only_what_is_read_is_computed_and_only_once(slide, computed):
    with wsisr.open_upscaled(slide) as opened, ThreadPoolExecutor(8) as pool:
        read(opened, Region(300, 300, 10, 10))
        assert computed == [Region(256, 256, 256, 256)]
        list(pool.map(lambda x: read(opened, Region(x, 250, 400, 20)), range(0, 320, 20)))
    assert sorted(computed) == [Region(x, y, 256, 256) for x in (0, 256, 512) for y in (0, 256)]


def test_the_cache_is_bounded_and_a_read_may_be_larger_than_it(slide, out, computed, monkeypatch):
    monkeypatch.setattr(pyramid, "CACHE_BYTES", 3 * 256 * 256 * 2)
    with wsisr.open_upscaled(slide, "linear") as opened:
        got, count = whole(opened), len(computed)
        read(opened, Region(0, 0, 1, 1))
        assert len(computed) == count + 1
    assert np.array_equal(got, written(slide, out, model="linear")[0])


def test_opening_loads_no_torch_and_reading_writes_nothing_and_leaves_torch_as_it_was(slide, out):
    np.save(slide.with_name("expected.npy"), written(slide, out, precision="float32")[0])
    script = """
import sys, threading, numpy, wsisr
slide = wsisr.open_upscaled(sys.argv[1], precision="float32")
slide.properties, slide.get_thumbnail((100, 100))
assert "torch" not in sys.modules
import torch
torch.set_num_threads(7), torch.manual_seed(1), torch.set_default_dtype(torch.float64)

def settings():
    found = [torch.get_num_threads(), torch.is_grad_enabled(), torch.get_default_dtype()]
    thread = threading.Thread(target=lambda: found.append(torch.get_num_threads()))
    thread.start(), thread.join()
    return found, torch.get_rng_state().tolist()

before, written = settings(), []
sys.addaudithook(lambda event, args: event == "open" and "w" in str(args[1]) and written.append(args))
with torch.autocast("cpu"):
    pixels = numpy.asarray(slide.read_region((0, 0), 0, slide.dimensions))
assert settings() == before and not written
assert (pixels[..., :3] == numpy.load("expected.npy")).all()
"""
    before = set(slide.parent.iterdir())
    subprocess.run([sys.executable, "-B", "-c", script, slide], cwd=slide.parent, check=True)
    assert set(slide.parent.iterdir()) == before


class TestBadInput:
    def test_opening_says_what_upscale_would(self, slide):
        for error, said, path, options in (
            (openslide.OpenSlideError, "no such file", slide.with_name("none.svs"), {}),
            (ModelError, "rcnn-large", slide, {"model": "esrgan"}),
            (UsageError, "2, 4, 8", slide, {"scale": 3}),
            (SlideError, "700×500", slide, {"region": (0, 0, 701, 1)}),
        ):
            with pytest.raises(error, match=said):
                wsisr.open_upscaled(path, **options)

    @pytest.mark.parametrize(
        ("arguments", "said"),
        [
            (((0, 0), 3, (1, 1)), "levels are 0 to 2"),
            (((0, 0), -1, (1, 1)), "no level -1"),
            (((0, 0), 0, (-1, 5)), "-1×5"),
            (((0, 0), 0, (10**6, 10**6)), "1,073,741,824"),
            (((0.5, 0), 0, (1, 1)), "whole pixels"),
        ],
    )
    def test_a_wrong_read_is_an_error_of_wsisr_and_of_openslide(self, slide, arguments, said):
        with (
            wsisr.open_upscaled(slide) as opened,
            pytest.raises(openslide.OpenSlideError, match=said) as caught,
        ):
            opened.read_region(*arguments)
        assert isinstance(caught.value, wsisr.WsisrError)

    def test_a_corrupt_tile_fails_only_the_reads_that_need_it(self, slide):
        with wsisr.open_upscaled(slide, "linear") as opened:
            expected = read(opened, sound := Region(600, 0, 500, 300))
        with wsisr.open_upscaled(slide_files.corrupt_tile(slide, 13), "linear") as opened:
            for level in range(3):
                with pytest.raises(openslide.OpenSlideError, match="x=128, y=64"):
                    whole(opened, level)
            assert np.array_equal(read(opened, sound), expected)

    def test_a_closed_or_changed_slide_gives_no_pixels(self, slide):
        with wsisr.open_upscaled(slide, "linear") as opened:
            pickled = pickle.dumps(opened)
            slide_files.svs(slide.with_name("other"), tissue(700, 500, seed=1)).replace(slide)
            with pytest.raises(SlideError, match="changed"):
                whole(opened)
        with pytest.raises(SlideError, match="closed"):
            whole(opened)
        with pytest.raises(SlideError, match="changed"):
            pickle.loads(pickled)
