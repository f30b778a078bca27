"""Reads measures from the signs of a few crops, with a small regression that `wsisr train` fits."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wsisr.measuring.signs import Signs
from wsisr.records import MAX_BLUR, Measures

WIDTH = 48
READINGS = 4
"""Blur, sharpening, noise and colour noise, as `readings_of` puts them."""
MAX_SHARPENING, MAX_NOISE = 2.0, 8.0


def readings_of(blur: float, sharpening: float, noise: float, colour_noise: float) -> list[float]:
    """Forms that are about as hard to tell at any size. The first two add up in the logarithm of contrast."""
    return [5 * blur**2, 2 * math.log1p(sharpening), math.log1p(noise), math.log1p(colour_noise)]


def meter_in(tensors: Mapping[str, NDArray[Any]]) -> Meter | None:
    """That of a checkpoint, if its model takes measures."""
    return Meter(tensors) if "meter.0.weight" in tensors else None


class Meter:
    def __init__(self, tensors: Mapping[str, NDArray[Any]]) -> None:
        self._layers = [
            (tensors[f"meter.{i}.weight"].T.astype(np.float64), tensors[f"meter.{i}.bias"]) for i in range(3)
        ]

    def read(self, crops: Sequence[Signs]) -> Measures:
        """The instrument's measures are those of a typical crop, by the weight of each crop's evidence."""
        weights = np.array([crop.evidence**2 + 1e-3 for crop in crops])
        readings = np.stack([crop.values for crop in crops])
        for weight, bias in self._layers[:-1]:
            readings = np.tanh(readings @ weight + bias)
        readings = readings @ self._layers[-1][0] + self._layers[-1][1]
        others = np.array([(crop.softness, crop.compression.quality) for crop in crops])
        typical = _medians(np.hstack([readings, others]), weights)
        blur, sharpening, *noises, softness, quality = typical.clip(0).tolist()
        # Glass shows the noise itself, unless it is too bright for the sensor.
        glass = [crop.grain for crop in crops if crop.is_glass]
        least = np.median(glass, 0) if glass else 0
        noise, colour_noise = np.maximum(np.expm1(noises), least).clip(0, MAX_NOISE).tolist()
        codings = Counter(crop.compression.coding for crop in crops if crop.compression.quality == quality)
        return Measures(
            blur=round(min(math.sqrt(blur / 5), MAX_BLUR), 2),
            quality=quality,
            coding=codings.most_common(1)[0][0],
            noise=round(noise, 2),
            colour_noise=round(colour_noise, 2),
            sharpening=round(min(math.expm1(sharpening / 2), MAX_SHARPENING), 2),
            softness=round(softness, 2),
            evidence=round(min(math.hypot(*(crop.evidence for crop in crops)), 1.0), 2),
        )


def _medians(rows: NDArray[Any], weights: NDArray[Any]) -> NDArray[Any]:
    """Of each column. NumPy's weighted quantile is slow, and a small image has only one row."""
    return rows[0] if len(rows) == 1 else np.quantile(rows, 0.5, 0, method="inverted_cdf", weights=weights)
