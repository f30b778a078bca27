"""How sure a mean score is. Give one value per slide or image: tiles of one slide are not independent."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtr, stdtrit


def _standard_error(values: NDArray[np.float64]) -> float:
    return float(values.std(ddof=1)) / math.sqrt(values.size)


def interval(values: ArrayLike) -> tuple[float, float] | None:
    """Student's 95% confidence interval of the mean, or None for fewer than two values."""
    sample = np.asarray(values, np.float64)
    if sample.size < 2:
        return None
    mean, reach = float(sample.mean()), float(stdtrit(sample.size - 1, 0.975)) * _standard_error(sample)
    return mean - reach, mean + reach


def paired_test(a: ArrayLike, b: ArrayLike) -> float | None:
    """The two-sided p-value of Student's paired t-test, or None for fewer than two pairs."""
    differences = np.subtract(a, b, dtype=np.float64)
    if differences.size < 2:
        return None
    mean, error = abs(float(differences.mean())), _standard_error(differences)
    if error == 0:
        return 0.0 if mean else 1.0
    return float(2 * stdtr(differences.size - 1, -mean / error))
