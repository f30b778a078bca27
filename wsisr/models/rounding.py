"""Rounds a convolution's weights to 8 bits, so that the errors cancel on what it is usually given.

Each weight's error is handed on to those not yet rounded whose inputs are most like its own
(Frantar et al. 2023, "GPTQ"). Neighbouring pixels are alike, and so are a pixel's three colours.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from wsisr.models.native import PAIR_LIMIT

_ALIKE_PX = 1.6
"""The distance at which pixels are half alike."""
_COLOURS_ALIKE = 0.95
_NOISE = 0.01
_FLAT = 1e3
"""How much more a flat area counts than any detail, since an error there is a colour cast."""
_SPARE = 3
"""Steps that a weight may grow by, from the errors handed to it."""


def rounded(
    weight: NDArray[np.floating], colours: bool = False
) -> tuple[NDArray[np.int8], NDArray[np.float64]]:
    """Whole numbers, and each output channel's step. With `colours`, the input channels are RGB."""
    order, handed = _handing_on(weight.shape[-1], colours)
    steps = np.maximum(_largest_pair(weight), 1e-12) / (PAIR_LIMIT - _SPARE)
    while True:
        taps = (weight / steps[:, None, None, None]).reshape(-1, len(order)).T[order]
        for index, shares in enumerate(handed):
            taps -= shares * (taps[index] - np.rint(taps[index]))
        whole = taps.round()[order.argsort()].T.reshape(weight.shape)
        if not (beyond := _largest_pair(whole) >= PAIR_LIMIT).any():
            return whole.astype(np.int8), steps
        steps[beyond] *= 1.03


def _largest_pair(weight: NDArray[np.floating]) -> NDArray[np.float64]:
    """For each output channel, the largest sum of up to two weights in one row of its kernel."""
    rows = weight.swapaxes(1, 2).reshape(len(weight), weight.shape[2], -1)
    return np.sort(np.array([rows, -rows], np.float64).clip(0))[..., -2:].sum(-1).max((0, 2))


@cache
def _handing_on(side: int, colours: bool) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """The order of rounding, from the middle outwards, and each tap's shares of its error for the others."""
    places = np.indices((side, side)).reshape(2, -1).T - side // 2
    near = 1 / (1 + np.square(places[:, None] - places).sum(2) / _ALIKE_PX**2)
    same = np.eye(3 if colours else 1)
    alike = np.kron(np.maximum(same, _COLOURS_ALIKE), near) + _FLAT * np.kron(same, np.ones_like(near))
    order = np.tile(np.square(places).sum(1), len(same)).argsort(kind="stable")
    inverse = np.linalg.inv(alike[order][:, order] + _NOISE * np.eye(len(order)))
    upper = np.linalg.cholesky(inverse, upper=True)
    return order, (upper / upper.diagonal()[:, None])[..., None]
