import json
import subprocess
import sys

import numpy as np
import pytest
from scipy import ndimage
from skimage import data

from wsisr.evaluation.metrics import METRICS, psnr

TRUTH = data.immunohistochemistry()[100:340, 60:300]
LOWER_IS_BETTER = {"gmsd", "rmse"}

# What others' programs give for TRUTH against damaged(1.5, 4), and the difference allowed.
OUTSIDE = {
    "psnr": (28.289999, 1e-5),  # scikit-image 0.26.0
    "rmse": (9.818389, 1e-5),  # scikit-image 0.26.0
    "snr": (24.086107, 1e-5),  # scikit-image 0.26.0, from normalized_root_mse
    "ssim": (0.724249, 2e-5),  # piq 0.8.0
    "fsim": (0.837779, 2e-5),  # piq 0.8.0
    "gmsd": (0.074711, 2e-5),  # piq 0.8.0
    "ms_ssim": (0.939689, 2e-5),  # piq 0.8.0, on luma
    "mi": (2.265296, 5e-4),  # scikit-learn 1.9.1, on rounded luma
    "nqm": (15.871332, 2e-3),  # the authors' MATLAB program (Gaubatz's version 1.0), transcribed to NumPy
    "wsnr": (32.009356, 2e-3),  # pymetrikz (2014), transcribed to Python 3
}


def damaged(blur, noise):
    blurred = ndimage.gaussian_filter(TRUTH.astype(float), (blur, blur, 0))
    # RandomState's stream is frozen across NumPy versions, which the stored values need.
    noisy = blurred + np.random.RandomState(0).normal(0, noise, TRUTH.shape)
    return np.clip(np.rint(noisy), 0, 255).astype(np.uint8)


@pytest.mark.parametrize("name", METRICS)
def test_each_metric_agrees_with_an_outside_implementation(name):
    expected, tolerance = OUTSIDE[name]
    assert METRICS[name](TRUTH, damaged(1.5, 4)) == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize("name", METRICS)
@pytest.mark.parametrize("side", [16, 240])
def test_more_damage_scores_worse(name, side):
    results = (TRUTH, damaged(0.7, 1), damaged(2.5, 8))
    scores = [METRICS[name](TRUTH[:side, :side], result[:side, :side]) for result in results]
    best, middle, worst = reversed(scores) if name in LOWER_IS_BETTER else scores
    assert best > middle > worst


def test_a_perfect_result_gets_the_best_finite_score():
    scores = {name: metric(TRUTH, TRUTH) for name, metric in METRICS.items() if name != "mi"}
    best = {"psnr": 100, "snr": 100, "nqm": 100, "wsnr": 100, "ssim": 1, "ms_ssim": 1, "fsim": 1}
    assert scores == pytest.approx(best | {"gmsd": 0, "rmse": 0}, abs=1e-6)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("shape", [(16, 16), (17, 43), (89, 22)])
def test_black_glass_and_odd_sizes_give_valid_json(shape):
    tissue = TRUTH[: shape[0], : shape[1]]
    images = [np.zeros_like(tissue), np.full_like(tissue, 255), tissue, 255 - tissue]
    scores = [metric(a, b) for metric in METRICS.values() for a in images for b in images]
    assert json.loads(json.dumps(scores, allow_nan=False)) == scores


def test_psnr_counts_every_channel_and_does_not_wrap_around():
    truth = np.zeros((16, 16, 3), np.uint8)
    result = truth + np.array([0, 0, 255], np.uint8)
    assert psnr(truth, result) == pytest.approx(10 * np.log10(3))


def test_importing_psnr_loads_no_heavy_library():
    code = "import sys, wsisr.evaluation.metrics; print({'scipy', 'skimage', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
