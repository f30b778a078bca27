import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy import ndimage
from skimage import data

from scan_sets import Scanner, build_scan_set, resampled
from wsisr.data.registration import alignment
from wsisr.data.registration.cores import find_cores
from wsisr.data.registration.ladders import aligned_crops
from wsisr.data.registration.warping import corners, shift, warp, zoom
from wsisr.errors import DataError
from wsisr.evaluation.metrics import psnr
from wsisr.geometry import Region, Size
from wsisr.slides import open_slide

SHARED = Path(__file__).parents[3] / "shared"
TISSUE = data.immunohistochemistry()
CORE = TISSUE[:320, :384]
HALF = Scanner(2, blur=0.5)

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def scan_set(folder, coarse=HALF, image=CORE, **options):
    return build_scan_set(folder, {"core": image}, {"20x": coarse, "40x": Scanner()}, **options)


def pair_set(folder, coarse, fine):
    build_scan_set(folder, {"core": coarse}, {"20x": Scanner()})
    return build_scan_set(folder, {"core": fine}, {"40x": Scanner()})


def crops(folder, side=64, count=3):
    (core,) = find_cores(folder)
    ladders, dropped = aligned_crops(core, side=side, count=count, seed=0)
    return ladders, list(map(str, dropped))


def turn(degrees):
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def place_of(crop, scan):
    """Where `crop` is in `scan`, bit for bit."""
    side = len(crop)
    starts = np.argwhere((scan == crop[0, 0]).all(axis=2))
    ((y, x),) = [(y, x) for y, x in starts if np.array_equal(scan[y : y + side, x : x + side], crop)]
    return Region(x, y, side, side)


def ideal(ladder, factor, scanner, image, seed=0):
    """What a perfect registration would give, from the geometry that made the scan."""
    place = place_of(ladder.images[1], scanner.scan(image, seed))
    view = scanner.view(image) @ shift(place.x, place.y) @ zoom(1 / factor)
    return resampled(image, view, (place.height * factor,) * 2)


def displacement(result, truth):
    """In their pixels, by one Lucas-Kanade step on smoothed copies."""
    result, truth = (ndimage.gaussian_filter(image.mean(axis=2), 3)[8:-8, 8:-8] for image in (result, truth))
    terms = np.dstack([*np.gradient(truth), truth, ndimage.laplace(truth), np.ones_like(truth)])
    return np.hypot(*np.linalg.lstsq(terms.reshape(-1, 5), result.ravel())[0][:2])


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (4, 4)).save(folder / name, "PNG" if name.lower().endswith("png") else "TIFF")


def listing(folder):
    return {core.name: [scan.magnification for scan in core.scans] for core in find_cores(folder)}


def test_cores_are_matched_whatever_the_letter_case_or_ending(tmp_path):
    touch(tmp_path, "2.5x/Core1.TIF", "10X/core1.png", "x40/CORE1.ome.tiff")
    touch(tmp_path, "10X/core1.2_10x.tif", "x40/core1.2-40X.svs", "10X/a/b.tif", "x40/A/B.tif")
    assert listing(tmp_path) == {"Core1": [2.5, 10, 40], "core1.2": [10, 40], "a/b": [10, 40]}


def test_junk_and_thumbnails_are_not_scans(tmp_path):
    touch(tmp_path, "10x/a.tif", "40x/a.png", "40x/a.svs", "40x/._a.svs", "notes/a.tif")
    for junk in (".DS_Store", "Thumbs.db", "a.xml"):
        (tmp_path / "40x" / junk).write_text("junk")
    (tmp_path / "40x" / "loop").symlink_to(tmp_path)
    (core,) = find_cores(tmp_path)
    assert [scan.path.name for scan in core.scans] == ["a.tif", "a.svs"]


def test_a_folder_without_two_magnifications_is_not_a_scan_set(tmp_path):
    touch(tmp_path, "40x/a.tif", "cervix/a.tif", "4x4/a.tif", "0x/a.tif", "10x")
    assert find_cores(tmp_path) is None


def test_two_files_that_claim_one_core_are_refused_by_name(tmp_path):
    touch(tmp_path, "10x/a.tif", "40x/a.svs", "40x/a.tif")
    with pytest.raises(DataError, match=r"a\.svs and .*a\.tif"):
        find_cores(tmp_path)


def test_a_core_scanned_once_is_named_as_dropped(tmp_path):
    touch(tmp_path, "10x/a.tif")
    (tmp_path / "40x").mkdir()
    assert crops(tmp_path) == ([], [f"{tmp_path}/10x/a.tif: there is no scan of a at another magnification"])


def test_warping_follows_pillows_pixel_centres():
    for side in (96, 384):
        ours = warp(TISSUE[:192, :192].astype(np.float32), zoom(192 / side), Size(side, side))
        pillows = np.array(Image.fromarray(TISSUE[:192, :192]).resize((side, side), Image.LANCZOS))
        assert psnr(pillows, ours) > 48


@pytest.mark.parametrize(("ratio", "cycles_per_pixel", "kept"), [(1, 0.3, 1), (2.2, 0.12, 1), (2.2, 0.35, 0)])
def test_warping_keeps_what_the_grid_can_hold_and_aliases_nothing(ratio, cycles_per_pixel, kept):
    stripes = np.tile(np.sin(2 * np.pi * cycles_per_pixel * np.arange(200, dtype=np.float32)), (200, 1))
    warped = warp(stripes, shift(30.5, 20.3) @ turn(4) @ zoom(ratio), Size(64, 64))
    assert warped.std() / stripes.std() == pytest.approx(kept, abs=0.04)


@pytest.mark.parametrize(
    "scanner",
    [
        HALF,
        Scanner(1.87, 0.9, (0.37, -0.62), 0.4, noise=2),
        Scanner(2.14, 0.3, (-61.3, 38.8), -5.2, (1, 0.85, 0.95), 1.2, noise=2),
        *(Scanner(2.06, 0.5, (1.3, 0.4), degrees, noise=1) for degrees in (15, 90, 180, -97)),
    ],
)
def test_shift_turn_and_true_ratio_are_found_to_a_twentieth_of_a_pixel(tmp_path, scanner):
    (core,) = find_cores(scan_set(tmp_path, scanner))
    with open_slide(core.scans[0].path) as coarse, open_slide(core.scans[1].path) as fine:
        pair = alignment.align(alignment.Scan(coarse), alignment.Scan(fine))
    error = corners(pair.transform, pair.overlap) - corners(scanner.view(CORE), pair.overlap)
    assert np.abs(error).max() / scanner.ratio < 0.05


@pytest.mark.parametrize("degrees", [15, 90, 180])
def test_a_turned_scan_gives_ladders_in_its_own_geometry(tmp_path, degrees):
    scanner = replace(HALF, rotation=degrees)
    ladders, dropped = crops(scan_set(tmp_path, scanner))
    assert (len(ladders), dropped) == (3, [])
    assert all(psnr(ideal(ladder, 2, scanner, CORE), ladder.images[2]) > 40 for ladder in ladders)


def test_a_soft_scan_of_tissue_with_strong_shading_aligns(tmp_path):
    shaded = (TISSUE[:256, :256] * 0.25 + np.linspace(0, 180, 256)[:, None, None]).astype(np.uint8)
    ladders, dropped = crops(scan_set(tmp_path, Scanner(4.1, 0.7, (1, 2), 1), shaded), count=1)
    assert (ladders[0].real, dropped) == ({1, 4}, [])


def test_a_fine_scan_of_a_small_part_of_the_field_is_found(tmp_path):
    ladders, dropped = crops(pair_set(tmp_path, HALF.scan(TISSUE), TISSUE[300:430, 90:220]), side=48, count=1)
    assert (ladders[0].real, dropped) == ({1, 2}, [])


def test_every_scan_but_the_finest_starts_ladders_of_its_own_pixels(tmp_path):
    scanners = {
        "5x": Scanner(7.7, 0.4, (1.3, -2.2), 1.5),
        "10x": Scanner(4.1, 0.5, (3.3, 1), -1, ending=".png"),
        "40x": Scanner(),
    }
    ladders, dropped = crops(build_scan_set(tmp_path, {"core": TISSUE}, scanners, mpp=0.25), 96, count=1)
    assert dropped == []
    assert [(list(each.images), each.real) for each in ladders] == [
        ([1, 2, 4, 8], {1, 2, 8}),
        ([1, 2, 4], {1, 4}),
    ]
    assert ladders[0].mpp.x == pytest.approx(0.25 * 7.7)
    assert 56 < len(ladders[0].images[1]) < 66
    assert len(ladders[1].images[1]) == 96
    for ladder, scanner in zip(ladders, scanners.values(), strict=False):
        for factor in list(ladder.images)[1:]:
            truth = ideal(ladder, factor, scanner, TISSUE)
            assert ladder.images[factor].shape == truth.shape
            assert displacement(ladder.images[factor], truth) / factor < 0.05


def test_the_target_takes_the_coarse_scans_colours_and_keeps_its_own_sharpness(tmp_path):
    cast = Scanner(gain=(0.97, 0.82, 0.9), gamma=1.25)
    scanner = replace(cast, ratio=2.06, blur=1.0, shift=(2.4, 0.3), rotation=1)
    ladders, _ = crops(scan_set(tmp_path, scanner))
    assert len(ladders) == 3
    for ladder in ladders:
        truth = cast.scan(ideal(ladder, 2, scanner, CORE))
        assert psnr(truth, ladder.images[2]) > 43
        edges = [np.diff(image.astype(float), axis=1).std() for image in (ladder.images[2], truth)]
        assert edges[0] == pytest.approx(edges[1], rel=0.04)


@pytest.mark.parametrize(("ratio", "factor"), [(1.52, 2), (3.2, 4)])
def test_the_tissue_overrules_folder_names_and_a_short_ratio_is_enlarged(tmp_path, ratio, factor):
    scanner = Scanner(ratio, 0.5, (0.4, 0.7))
    build_scan_set(tmp_path, {"core": CORE}, {"20x": scanner}, mpp=0.25)
    build_scan_set(tmp_path, {"core": CORE[:, 120:]}, {"40x": Scanner()}, mpp=0.25)
    (ladder,), _ = crops(tmp_path, count=1)
    assert ladder.real == {1, factor}
    assert psnr(ideal(ladder, factor, scanner, CORE), ladder.images[factor]) > 43


def test_scans_of_one_field_align_though_their_folders_are_misnamed(tmp_path):
    ladders, dropped = crops(scan_set(tmp_path, Scanner(4, 0.5)), count=1)
    assert (ladders[0].real, dropped) == ({1, 4}, [])


def test_a_wildly_wrong_pixel_size_does_not_stop_registration(tmp_path):
    build_scan_set(tmp_path, {"core": CORE}, {"20x": HALF}, mpp=0.03)
    build_scan_set(tmp_path, {"core": CORE}, {"40x": Scanner()}, mpp=40)
    ladders, dropped = crops(tmp_path, count=1)
    assert (ladders[0].real, dropped) == ({1, 2}, [])


def test_tiles_of_a_stitched_slide_are_placed_one_by_one_and_none_spans_a_seam(tmp_path, monkeypatch):
    monkeypatch.setattr(alignment, "_OVERVIEW", 128)
    left, right = HALF, replace(HALF, shift=(1.6, -1.3))
    stitched = np.hstack([left.scan(TISSUE)[:, :128], right.scan(TISSUE)[:, 128:]])
    ladders, dropped = crops(pair_set(tmp_path, stitched, TISSUE), side=96, count=9)
    sides = set()
    for ladder in ladders:
        place = place_of(ladder.images[1], stitched)
        assert not place.x + 16 < 128 < place.right - 16
        if not place.x < 128 < place.right:
            sides.add(scanner := left if place.x < 128 else right)
            assert displacement(ladder.images[2], ideal(ladder, 2, scanner, TISSUE)) / 2 < 0.05
    assert (sides, dropped) == ({left, right}, [])


def round_core(image):
    outside = np.hypot(*(np.indices(image.shape[:2]) - 128)) > 110
    return np.where(outside[..., None], 245, image // 2).astype(np.uint8)


@pytest.mark.parametrize(
    ("coarse", "fine"),
    [
        (TISSUE[:256, :256], TISSUE[256:, 256:]),
        (round_core(TISSUE[:256, :256]), round_core(TISSUE[256:, 256:])),
        (np.full_like(CORE, 245), np.full_like(CORE, 245)),
    ],
    ids=["other tissue", "the same outline", "glass"],
)
def test_scans_that_do_not_align_are_dropped_by_name(tmp_path, coarse, fine):
    reason = f"{tmp_path}/20x/core.tif and {tmp_path}/40x/core.tif: they do not align"
    assert crops(pair_set(tmp_path, HALF.scan(coarse), fine)) == ([], [reason])


@pytest.mark.parametrize(
    ("coarse", "why"), [(CORE, "1.00 times the first's resolution"), (CORE[:20, :20], "32 pixels or more")]
)
def test_a_pair_with_nothing_to_teach_says_why(tmp_path, coarse, why):
    ladders, (reason,) = crops(pair_set(tmp_path, coarse, CORE))
    assert not ladders
    assert why in reason


def test_a_wrong_or_broken_scan_costs_only_its_own_pairs(tmp_path):
    build_scan_set(tmp_path, {"core": CORE}, {"10x": Scanner(4, 0.5), "40x": Scanner()})
    build_scan_set(tmp_path, {"core": CORE[::-1]}, {"20x": HALF})
    (tmp_path / "5x").mkdir()
    (tmp_path / "5x" / "core.tif").write_bytes(b"")
    (ladder,), dropped = crops(tmp_path, count=1)
    assert (list(ladder.images), ladder.real) == ([1, 2, 4], {1, 4})
    assert ["5x" in reason for reason in dropped] == [True, False, False]
    assert all("20x" in reason for reason in dropped[1:])


def test_the_same_seed_gives_the_same_tiles_and_they_lie_on_tissue(tmp_path):
    image = np.full_like(TISSUE, 245)
    image[:256, 256:] = TISSUE[:256, :256]
    first, second = (crops(scan_set(tmp_path, image=image), side=48)[0] for _ in range(2))
    assert len(first) == 3
    for a, b in zip(first, second, strict=True):
        assert np.array_equal(a.images[2], b.images[2])
        assert np.mean(a.images[1] < 240) > 0.45


@pytest.mark.skipif(not SHARED.is_dir(), reason="needs the shared slides")
def test_two_real_scanners_give_ladders_of_factor_two(tmp_path):
    for level, scanner in (("20x", "vsi"), ("40x", "ndpi")):
        (tmp_path / level).mkdir()
        shutil.copy(SHARED / "slides" / f"OS-2-{scanner}.ome.tif", tmp_path / level / "OS-2.ome.tif")
    ladders, dropped = crops(tmp_path, side=128, count=6)
    assert (len(ladders), dropped) == (6, [])
    scan, apart = tifffile.imread(tmp_path / "20x" / "OS-2.ome.tif"), []
    for ladder in ladders:
        assert (list(ladder.images), ladder.degradation.coding) == ([1, 2], "subsampled")
        assert ladder.mpp.x == pytest.approx(0.3461, abs=1e-4)
        assert place_of(ladder.images[1], scan).size == (128, 128)
        halved = np.array(Image.fromarray(ladder.images[2]).reduce(2))
        assert halved.mean(axis=(0, 1)) == pytest.approx(ladder.images[1].mean(axis=(0, 1)), abs=0.5)
        apart.append(displacement(halved, ladder.images[1]))
    # The scanners focused at different depths, so no single shift suits every nucleus.
    assert np.median(apart) < 0.5
    assert max(apart) < 1
