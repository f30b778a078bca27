"""Runs a trunk in 8-bit integers, with the same weights on any CPU.

Only for the `bounded` activation: its fixed range needs no calibration, so no block depends on another.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wsisr.models.layers import CEILING, DETAILS_BOUND, Conv, Layer
from wsisr.models.linear_filter import COLOUR_UNIT, DIFFERENCES
from wsisr.models.native import IntegerConv
from wsisr.models.rounding import rounded


class Coding(NamedTuple):
    """A byte stands for `step` × (byte − `zero`)."""

    step: float
    zero: int


DETAILS = Coding(DETAILS_BOUND / 127, 128)
"""Of their differences. Their colour is the pixel's own bytes, and their spare is anything."""
FEATURES = Coding(CEILING / 255, 0)
"""Its ends are the activation's."""
LINKS = Coding(CEILING / 127, 128)
"""What is added to features before their activation."""

_DETAIL_STEPS = torch.tensor([*[DETAILS.step] * DIFFERENCES, *[1 / COLOUR_UNIT] * 3, 0])[:, None, None]


def centred(details: Tensor) -> tuple[Tensor, Tensor | float]:
    """As floats, and what each channel is still to be multiplied by."""
    if details.is_floating_point():
        return details.float(), 1.0
    return details.float().sub_(DETAILS.zero), _DETAIL_STEPS


def in_integers(layers: list[Layer], made: Coding = FEATURES, first: Coding = DETAILS) -> list[Conv]:
    """Layers of which the first takes details, and the others features."""
    return [IntegerLayer(layer, FEATURES if index else first, made) for index, layer in enumerate(layers)]


class IntegerLayer:
    def __init__(self, layer: Layer, given: Coding, made: Coding | None = None) -> None:
        """It takes bytes, and makes bytes or else floats."""
        assert layer.bias is not None
        step, zero = made or (1.0, 0)
        weight = layer.weight * (_DETAIL_STEPS if given is DETAILS else given.step) / step
        whole, steps = rounded(weight.numpy())
        bias = layer.bias.numpy() / step + zero - given.zero * steps * whole.sum((1, 2, 3), np.int64)
        self._conv = IntegerConv(whole, steps, bias)
        self._alone, self._link_step = self._conv.bytes if made else self._conv.floats, LINKS.step / step

    def __call__(self, features: Tensor, links: Tensor | None = None) -> Tensor:
        if links is None:
            return self._alone(features)
        return self._conv.onto(features, links, self._link_step, LINKS.zero)
