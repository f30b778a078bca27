"""The shape of a crop's strongest edges, which shows whether it was sharpened."""

import numpy as np

from wsisr.measuring.planes import Floats

REACH = 4
EDGES = 256


def edge_slopes(luma: Floats) -> Floats:
    """Edge × step: how brightness rises across the strongest edges, from the dark side. Strongest first."""
    around = np.arange(-REACH, REACH + 1)
    found = []
    for plane in (luma, luma.T):
        # Three lines together, so that noise does not choose the edges.
        lines = plane[:-2:2] + plane[1:-1:2] + plane[2::2]
        slopes = np.ascontiguousarray(lines[:, 1:] - lines[:, :-1])
        size = np.abs(slopes)
        middle, before, after = (size[:, REACH + i : size.shape[1] - REACH + i] for i in (0, -1, 1))
        peaks = np.zeros(size.shape, bool)
        peaks[:, REACH:-REACH] = (middle >= before) & (middle > after)
        places = np.flatnonzero(peaks)
        places = places[_strongest(size.take(places))]
        signs = np.sign(slopes.take(places)).astype(np.intp)[:, None]
        found.append(slopes.take(places[:, None] + signs * around) * signs.astype(np.float32) / 3)
    both = np.concatenate(found)
    return both[_strongest(both[:, REACH])]


def _strongest(sizes: Floats) -> np.ndarray:
    """Indices, with ties in their order. Positive floats order as their bits do, and integers sort faster."""
    keys = (-sizes.view(np.int32).astype(np.int64) << 32) + np.arange(len(sizes))
    return np.sort(keys)[:EDGES] & 0xFFFFFFFF


def profile(slopes: Floats) -> Floats:
    """The edges' mean slope at each step, as a share of the steepest."""
    total = slopes.sum(0)
    return total / (total[REACH] + 1e-3)
