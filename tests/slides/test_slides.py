"""What holds for a slide of any format."""

import os
import pickle
import re
import shutil
import subprocess
import sys
from itertools import combinations

import numpy as np
import pytest
from PIL import Image

import slide_files as files
from slide_files import distance, info_of, read_all, texture
from wsisr.errors import SlideError, UsageError
from wsisr.geometry import Region
from wsisr.slides import open_slide
from wsisr.slides.colour import to_srgb
from wsisr.slides.files import fingerprint
from wsisr.slides.regions import mirrored
from wsisr.slides.tissue import TissueMap

PIXELS = texture(192, 128)


def picture(kind):
    def build(path, pixels):
        Image.fromarray(pixels).save(path, kind)
        return path

    return build


SINGLE_FILES = {
    "svs": files.svs,
    "tif": lambda path, pixels: files.tiff(path, pixels, ome=True, compression="zlib"),
    "png": picture("PNG"),
    "jpg": picture("JPEG"),
    "dcm": files.dicom,
}
BUILDERS = SINGLE_FILES | {"mrxs": files.mirax, "zarr": lambda path, pixels: files.own_zarr(path, pixels, {})}


@pytest.mark.parametrize("ending", BUILDERS)
def test_any_name_opens_and_is_no_part_of_the_fingerprint(tmp_path, ending):
    odd = os.fsdecode(b"caf\xe9 ") + "é <&> [n=1]"
    (tmp_path / odd).mkdir()
    plain = BUILDERS[ending](tmp_path / f"a.{ending}", PIXELS)
    strange = tmp_path / odd / f"{odd}.{ending if ending == 'mrxs' else ending.upper()}"
    if ending in SINGLE_FILES:
        shutil.copy(plain, strange)
    else:
        BUILDERS[ending](strange, PIXELS)
    assert distance(read_all(strange), PIXELS) < 4
    assert info_of(strange) == info_of(plain)
    assert re.fullmatch("1:[0-9a-f]{32}", info_of(plain).fingerprint)


@pytest.mark.parametrize("ending", BUILDERS)
def test_a_slide_pickles_as_its_path_and_refuses_a_region_outside_it(tmp_path, ending):
    with open_slide(BUILDERS[ending](tmp_path / f"a.{ending}", PIXELS)) as slide:
        expected, pickled = slide.read(slide.bounds), pickle.dumps(slide)
    with pickle.loads(pickled) as again:
        assert np.array_equal(again.read(again.bounds), expected) and len(pickled) < 1000
        with pytest.raises(UsageError, match="192×128"):
            again.read(Region(1, 0, 192, 1))


@pytest.mark.parametrize("ending", SINGLE_FILES)
def test_the_content_chooses_the_reader_not_the_ending(tmp_path, ending):
    path = SINGLE_FILES[ending](tmp_path / f"a.{ending}", PIXELS)
    assert distance(read_all(path.rename(tmp_path / "a.bmp")), PIXELS) < 4


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.svs", None, "no such file"),
        ("a.svs", b"", "empty"),
        ("a.txt", b"words", "not a slide"),
        ("a.tif", b"II*\0\xff\xff\0\0", "cut short"),
        ("a.vsi", b"II*\0", "Olympus VSI is not supported"),
        ("a.czi", b"ZISRAWFILE", "damaged"),
        ("a.ndpis", b"NoImages=1", "open the .ndpi file"),
    ],
)
def test_what_is_no_slide_gets_one_line_with_its_name_and_the_cause(tmp_path, name, content, cause):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(SlideError, match=f"{name}: .*{cause}"):
        open_slide(tmp_path / name)


def test_an_error_stays_one_printable_line_whatever_the_name(tmp_path):
    with pytest.raises(SlideError) as caught:
        open_slide(tmp_path / os.fsdecode(b"a\n\x1b\xff.svs"))
    assert str(caught.value).isprintable()


@pytest.mark.filterwarnings("ignore:::pydicom")
@pytest.mark.parametrize("ending", SINGLE_FILES)
def test_a_truncated_file_never_gives_wrong_pixels_and_damage_never_a_traceback(tmp_path, ending, capfd):
    whole = read_all(path := SINGLE_FILES[ending](tmp_path / f"a.{ending}", PIXELS))
    data, rng, failures = path.read_bytes(), np.random.default_rng(1), 0
    for trial in range(40):
        damaged = bytearray(data if trial % 2 else data[: rng.integers(len(data))])
        if trial % 2:
            damaged[rng.integers(700)] ^= int(rng.integers(1, 256))
        path.write_bytes(damaged)
        try:
            pixels = read_all(path)
        except SlideError as error:
            failures += 1
            assert str(error).startswith(str(path))
        else:
            assert trial % 2 or np.array_equal(pixels, whole)
    assert failures >= 20
    assert capfd.readouterr().err == ""


def test_describing_a_slide_imports_nothing_heavy_and_prints_nothing(tmp_path):
    paths = [str(BUILDERS[ending](tmp_path / f"a.{ending}", PIXELS)) for ending in ("svs", "tif")]
    script = (
        "import sys; from wsisr.slides import open_slide; [open_slide(path) for path in sys.argv[1:]];"
        "print(sorted({'torch', 'zarr', 'pyvips', 'pydicom', 'scipy'} & set(sys.modules)))"
    )
    result = subprocess.run([sys.executable, "-c", script, *paths], capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("[]\n", "")


def test_the_fingerprint_of_given_bytes_never_changes(tmp_path):
    (path := tmp_path / "a").write_bytes(bytes(range(251)) * 4000)
    assert fingerprint([path], 0, (1, 2)) == "1:550d9c7c5f41da864b2d18c1fb4ffb76"


def test_a_file_that_is_touched_replaced_or_removed_has_changed(tmp_path):
    path, twin = tmp_path / "a.tif", tmp_path / "twin"
    for change in (lambda: os.utime(path, (1, 1)), lambda: twin.replace(path), path.unlink):
        shutil.copy2(files.tiff(path, PIXELS), twin)
        with open_slide(path) as slide:
            assert not slide.stamps.changed()
            change()
            assert slide.stamps.changed()


def test_outside_its_bounds_a_slide_of_any_size_is_mirrored():
    rng = np.random.default_rng(0)
    for _ in range(300):
        width, height, left, top, right, bottom = rng.integers(1, 12, 6).tolist()
        pixels = rng.integers(0, 256, (height, width, 3), np.uint8)
        bounds = Region(3, 5, width, height)
        inside = Region(3 + int(rng.integers(width)), 5 + int(rng.integers(height)), 1, 1)
        region = Region(inside.x + 1 - left, inside.y + 1 - top, left + right - 1, top + bottom - 1)
        padded = np.pad(pixels, ((12, 12), (12, 12), (0, 0)), "symmetric")
        result = mirrored(lambda part, p=pixels, b=bounds: p[part.within(b)], bounds, region)
        assert np.array_equal(result, padded[region.within(bounds.grown(12))])


def test_corrupt_tiles_are_filled_and_listed_and_the_rest_is_exact(tmp_path):
    path = files.tiff(tmp_path / "a.tif", PIXELS, compression="zlib")
    expected = PIXELS.copy()
    expected[:64, 64:128] = expected[64:, :64] = 255
    with open_slide(files.corrupt_tile(files.corrupt_tile(path, 1), 3)) as slide:
        pixels, tiles = slide.read_filling(Region(10, 20, 170, 100))
    assert np.array_equal(pixels, expected[20:120, 10:180])
    assert tiles == [Region(64, 0, 64, 64), Region(0, 64, 64, 64)]


@pytest.mark.parametrize(
    "build",
    [
        lambda path, pixels: files.svs(path, pixels, levels=2),
        lambda path, pixels: files.svs(path, pixels, levels=2, compression="lzw"),
        lambda path, pixels: files.tiff(path, pixels, tile=None, rowsperstrip=7, compression="zstd"),
        lambda path, pixels: files.own_zarr(path, pixels, {"kind": "output"}, chunk=256),
    ],
)
def test_an_overview_is_the_whole_slide_made_small(tmp_path, build):
    image = Image.fromarray(texture(230, 31)).resize((2303, 309), Image.Resampling.BICUBIC)
    with open_slide(build(tmp_path / "a", np.asarray(image))) as slide:
        assert distance(slide.overview(300), np.asarray(image.resize((300, 40), Image.Resampling.BOX))) < 3
        assert slide.overview(1).shape == (1, 1, 3)


def test_a_profile_is_applied():
    swapped = files.SRGB.replace(b"rXYZ", b"____").replace(b"bXYZ", b"rXYZ").replace(b"____", b"bXYZ")
    assert distance(to_srgb(swapped)(PIXELS), PIXELS[..., ::-1]) < 1
    with pytest.raises(SlideError, match="ICC profile"):
        to_srgb(files.SRGB[:100])


def test_samples_lie_on_tissue_apart_from_each_other_and_follow_the_seed(tmp_path):
    pixels = np.full((700, 900, 3), 243, np.uint8)
    pixels[:100], pixels[300:600, 500:800] = 0, texture(300, 300)
    with open_slide(files.tiff(tmp_path / "a.tif", pixels)) as slide:
        regions = TissueMap.of(slide).sample(64, 12, seed=1)
        assert (
            regions
            == TissueMap.of(slide).sample(64, 12, seed=1)
            != TissueMap.of(slide).sample(64, 12, seed=2)
        )
        crowded = TissueMap.of(slide).sample(64, 200, seed=1)
    tissue = Region(500, 300, 300, 300)
    assert len(regions) == 12 and all(region.clipped(tissue).area >= 64 * 32 for region in regions)
    assert not any(a.clipped(b).area for a, b in combinations(regions, 2))
    assert len(set(crowded)) > 150 and all(region.clipped(tissue).area for region in crowded)


def test_a_blank_or_tiny_slide_is_sampled_anyway(tmp_path):
    with open_slide(files.tiff(tmp_path / "a.tif", np.full((20, 300, 3), 255, np.uint8))) as slide:
        regions = TissueMap.of(slide).sample(64, 9, seed=0)
    assert len(regions) == 9
    assert all(region.size == (64, 20) and slide.bounds.contains(region) for region in regions)
