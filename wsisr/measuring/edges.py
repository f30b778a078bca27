"""The shape of a crop's strongest edges, which shows whether it was sharpened."""

from __future__ import annotations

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
        rows, columns = np.nonzero((middle >= before) & (middle > after))
        places = rows * slopes.shape[1] + columns + REACH
        places = places[np.argsort(-size.take(places), kind="stable")[:EDGES]]
        signs = np.sign(slopes.take(places)).astype(np.intp)[:, None]
        found.append(slopes.take(places[:, None] + signs * around) * signs.astype(np.float32) / 3)
    both = np.concatenate(found)
    return both[np.argsort(-both[:, REACH], kind="stable")[:EDGES]]


def profile(slopes: Floats) -> Floats:
    """The edges' mean slope at each step, as a share of the steepest."""
    total = slopes.sum(0)
    return total / (total[REACH] + 1e-3)
