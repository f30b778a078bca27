import numpy as np
import pytest
from scipy import ndimage
from skimage import color, data, draw

from wsisr.evaluation.downstream import DOWNSTREAM, downstream

pytestmark = pytest.mark.filterwarnings("error")

TISSUE = data.immunohistochemistry()[:240, :240]
PERFECT = dict.fromkeys(DOWNSTREAM, 0)


def cells(count, side):
    """Square nuclei on bands of glass, stroma and cytoplasm."""
    bands = np.array([[245, 245, 245], [235, 180, 205], [205, 130, 180]], np.uint8)
    image = np.tile(bands.repeat(40, axis=0)[:, None], (1, 120, 1))
    for index in range(count):
        corner = (10 + 30 * (index // 4), 10 + 30 * (index % 4))
        image[draw.rectangle(corner, extent=(side, side))] = (70, 40, 120)
    return image


def glass(seed):
    return np.random.default_rng(seed).normal(240, 3, (120, 120, 3)).clip(0, 255).astype(np.uint8)


def test_a_perfect_result_has_no_error():
    assert downstream(TISSUE, TISSUE) == PERFECT


def test_lost_nuclei_count_as_lost_not_as_smaller():
    scores = downstream(cells(16, 10), cells(12, 10))
    assert scores["count_error"] == 0.25
    assert scores["size_error"] == 0
    assert scores["segmentation_error"] == pytest.approx(4 * 10**2 / 120**2)


def test_shrunken_nuclei_count_as_smaller_not_as_lost():
    scores = downstream(cells(16, 10), cells(16, 8))
    assert scores["count_error"] == 0
    assert scores["size_error"] == pytest.approx(0.36)


def test_blur_harms_the_segmentation_but_is_no_stain_shift():
    slight, heavy = (
        downstream(TISSUE, np.rint(ndimage.gaussian_filter(TISSUE * 1.0, (blur, blur, 0))).astype(np.uint8))
        for blur in (0.6, 3)
    )
    assert 0 < slight["segmentation_error"] < heavy["segmentation_error"]
    assert heavy["stain_shift"] < 0.02


def test_a_colour_cast_is_measured_in_delta_e():
    lab = color.rgb2lab(TISSUE) + np.array([0, 3, -4])
    cast = np.rint(color.lab2rgb(lab) * 255).astype(np.uint8)
    assert downstream(TISSUE, cast)["stain_shift"] == pytest.approx(5, rel=0.1)


def test_glass_and_black_hold_no_nuclei():
    black = np.zeros((16, 16, 3), np.uint8)
    assert downstream(black, black) == PERFECT
    assert downstream(glass(0), glass(1)) == PERFECT | {"stain_shift": pytest.approx(0, abs=0.1)}


def test_a_nucleus_invented_on_glass_is_caught():
    result = glass(0)
    result[50:60, 50:60] = (70, 40, 120)
    assert downstream(glass(0), result)["count_error"] == 1


def test_scores_repeat_exactly():
    assert downstream(TISSUE, TISSUE[::-1]) == downstream(TISSUE, TISSUE[::-1])
