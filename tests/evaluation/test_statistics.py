import numpy as np
import pytest
from scipy import stats

from wsisr.evaluation.statistics import interval, paired_test

pytestmark = pytest.mark.filterwarnings("error")

A = [31.2, 28.4, 35.0, 29.9, 33.1]
B = [31.0, 28.5, 34.1, 29.2, 32.8]


def test_the_interval_and_the_test_agree_with_scipy():
    assert interval(A) == pytest.approx(tuple(stats.ttest_1samp(A, 0).confidence_interval()))
    assert paired_test(A, B) == paired_test(B, A) == pytest.approx(stats.ttest_rel(A, B).pvalue)


def test_the_interval_holds_the_true_mean_95_times_in_100_even_for_three_slides():
    intervals = [interval(sample) for sample in np.random.default_rng(0).normal(30, 2, (2000, 3))]
    assert np.mean([low < 30 < high for low, high in intervals]) == pytest.approx(0.95, abs=0.015)


@pytest.mark.parametrize("values", [[], [31.2]])
def test_fewer_than_two_slides_support_no_claim(values):
    assert interval(values) is None
    assert paired_test(values, values) is None


def test_values_without_spread_give_numbers_not_nan():
    assert interval([100.0] * 4) == (100, 100)
    assert paired_test(A, A) == 1
    assert paired_test([2, 3, 4], [1, 2, 3]) == 0
