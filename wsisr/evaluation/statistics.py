"""How sure a mean score is. Give one value per slide or image: crops of one slide are not independent."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats


def interval(values: ArrayLike) -> tuple[float, float] | None:
    """Student's 95% confidence interval of the mean, or None for fewer than two values."""
    sample = np.asarray(values, np.float64)
    if sample.size < 2:
        return None
    low, high = stats.ttest_1samp(sample, 0).confidence_interval() if np.ptp(sample) else sample[:2]
    return float(low), float(high)


def paired_test(a: ArrayLike, b: ArrayLike) -> float | None:
    """The two-sided p-value of Student's paired t-test, or None for fewer than two pairs."""
    differences = np.asarray(a, np.float64) - np.asarray(b, np.float64)
    if differences.size < 2:
        return None
    # Without any spread SciPy gives NaN, which JSON cannot hold.
    return float(stats.ttest_rel(a, b).pvalue if np.ptp(differences) else not differences[0])
