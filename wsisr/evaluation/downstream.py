"""What an analysis of the result would get wrong: where the nuclei are, how many, how large, what colour."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.cluster.vq import vq
from skimage.color import rgb2lab

from wsisr.records import Pixels

DOWNSTREAM = ("segmentation_error", "count_error", "size_error", "stain_shift")

_CLASSES = 4
_FITTED_PIXELS = 4096
_MAX_ROUNDS = 50
_SMALLEST_NUCLEUS = 12
"""In pixels; a lymphocyte at 10× is about twice that."""
_LEAST_DARKNESS = 10
"""How far below the lightest class a nucleus is in L*, so that the grain of bare glass is none."""


class _Nuclei(NamedTuple):
    mask: NDArray[np.bool_]
    areas: NDArray[np.intp]
    centres: NDArray[np.float32]

    @property
    def mean_area(self) -> float:
        return float(self.areas.mean()) if self.areas.size else 0.0


def downstream(truth: Pixels, result: Pixels) -> dict[str, float]:
    """Three errors from 0 to 1, and the shift of the mean colour as CIE76 ΔE. All are 0 at best."""
    expected = _segment(truth)
    # Starting from the truth's classes keeps k-means' local minima out of the error.
    found = _segment(result, expected.centres)
    true_colour, colour = (rgb2lab(image.mean(axis=(0, 1)) / 255) for image in (truth, result))
    scores = (
        float(np.mean(expected.mask != found.mask)),
        _relative_difference(expected.areas.size, found.areas.size),
        _relative_difference(expected.mean_area, found.mean_area),
        float(np.linalg.norm(true_colour - colour)),
    )
    return dict(zip(DOWNSTREAM, scores, strict=True))


def _relative_difference(a: float, b: float) -> float:
    return abs(a - b) / max(a, b) if a != b else 0.0


def _segment(image: Pixels, start: NDArray[np.float32] | None = None) -> _Nuclei:
    """The RCNN paper's method: k-means in Lab, of whose four classes the darkest is the nuclei."""
    lab = rgb2lab(image / np.float32(255)).reshape(-1, 3)
    chosen = np.random.default_rng(0).choice(len(lab), min(len(lab), _FITTED_PIXELS), replace=False)
    centres = _k_means(lab[chosen], start)
    darkest = vq(lab, centres, check_finite=False)[0] == centres[:, 0].argmin()
    mask = (darkest & (lab[:, 0] < centres[:, 0].max() - _LEAST_DARKNESS)).reshape(image.shape[:2])
    areas = np.bincount(ndimage.label(mask)[0].ravel())[1:]
    return _Nuclei(mask, areas[areas >= _SMALLEST_NUCLEUS], centres)


def _k_means(points: NDArray[np.float32], start: NDArray[np.float32] | None) -> NDArray[np.float32]:
    """Lloyd's rounds. An empty class keeps its centre, where SciPy's would warn or drop it."""
    if start is None:
        by_lightness = points[np.argsort(points[:, 0], kind="stable")]
        start = np.stack([part.mean(axis=0) for part in np.array_split(by_lightness, _CLASSES)])
    centres, classes = start.copy(), np.full(len(points), -1)
    for _ in range(_MAX_ROUNDS):
        previous, classes = classes, vq(points, centres, check_finite=False)[0]
        if np.array_equal(previous, classes):
            break
        counts = np.bincount(classes, minlength=_CLASSES)[:, None]
        sums = np.stack([np.bincount(classes, channel, _CLASSES) for channel in points.T], axis=1)
        np.divide(sums, counts, out=centres, where=counts > 0)
    return centres
