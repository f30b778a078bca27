"""The linear filter from 8-bit images to 8-bit images, with its sums in float32.

Torch moves a few bytes of each pixel slowly, so numpy does that, a plane of the widest words at a time.
"""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wsisr.models.integers import DETAILS
from wsisr.models.linear_filter import (
    CHANNELS,
    DIFFERENCES,
    REACH,
    UNIT,
    Filtered,
    Kernel,
    mirror_images,
)
from wsisr.models.native import IntegerConv
from wsisr.models.rounding import rounded
from wsisr.models.tensors import centre

_GROUP = 4
"""Pixels that go through as one, so that their channels fill whole vectors."""
_STEP, _ZERO = UNIT * DETAILS.step, DETAILS.zero + 0.5


class IntegerKernel(Kernel):
    def __init__(self, corner: Tensor) -> None:
        side = self._side = corner.shape[-1]
        whole, steps = rounded(corner.numpy(), colours=True)
        single = mirror_images(torch.from_numpy(whole)).movedim(1, -1).numpy()
        weight = np.zeros((_GROUP, DIFFERENCES, side, side + _GROUP - 1, 3), np.int8)
        for place in range(_GROUP):
            weight[place, :, :, place : place + side] = single
        weight = weight.reshape(_GROUP * DIFFERENCES, side, -1, 3 * _GROUP).transpose(0, 3, 1, 2)
        steps = np.resize(steps, len(weight)) / _STEP
        self._conv = IntegerConv(weight, steps, _ZERO - 128 * steps * weight.sum((1, 2, 3), np.int64))

    def __call__(self, image: Tensor) -> IntegerFiltered:
        made = image.shape[-1] - 2 * REACH
        count, side = len(image), made + self._side - 1
        pixels = torch.empty(count, side, side + -side % _GROUP, 3, dtype=torch.uint8)
        pixels[:, :, :side] = centre(image, side).permute(0, 2, 3, 1)
        groups = self._conv.floats(pixels.view(count, side, -1, 3 * _GROUP).permute(0, 3, 1, 2))
        rows = groups.permute(0, 2, 3, 1).view(count, made, -1, DIFFERENCES)
        return IntegerFiltered(image, rows[:, :, :made].permute(0, 3, 1, 2))


@dataclass(frozen=True)
class IntegerFiltered(Filtered):
    differences: Tensor
    """Ready to be truncated to the bytes of the details."""

    @cached_property
    def details(self) -> Tensor:
        steps = self.differences.clamp(1, 255)
        words = _truncated(steps).view(np.uint32)
        pixels = centre(self.image, steps.shape[-1]).numpy()
        details = np.empty((*words.shape[:3], CHANNELS), np.uint8)
        for index in range(3):
            details.view(np.uint32)[..., index] = words[..., index]
            details[..., DIFFERENCES + index] = pixels[:, index]
        return torch.from_numpy(details).permute(0, 3, 1, 2)

    def doubled(self, correction: Tensor | None = None) -> Tensor:
        side = (self.differences if correction is None else correction).shape[-1]
        phases = _repeating().floats(centre(self.image, side).contiguous(memory_format=torch.channels_last))
        phases.add_(centre(self.differences, side), alpha=_STEP)
        if correction is not None:
            phases.add_(correction, alpha=UNIT)
        words = _truncated(phases.clamp_(0, 255)).view(np.uint16).reshape(-1, side, side, 2, 3)
        rows = np.empty((len(words), side, 2, side, 3), np.uint16)
        for index in range(3):
            rows[..., index] = words[..., index].swapaxes(2, 3)
        return torch.from_numpy(rows.view(np.uint8).reshape(-1, 2 * side, 2 * side, 3)).permute(0, 3, 1, 2)

    def add_details(self, part: slice, details: Tensor) -> None:
        self.differences[part].add_(details[:, :DIFFERENCES], alpha=UNIT / _STEP)


@cache
def _repeating() -> IntegerConv:
    """Gives a pixel four times, less the differences' zero, plus a half so that truncating rounds."""
    weight = np.tile(np.eye(3, dtype=np.int8), (4, 1))[..., None, None]
    return IntegerConv(weight, np.ones(DIFFERENCES), np.full(DIFFERENCES, 0.5 - _ZERO * _STEP))


def _truncated(image: Tensor) -> NDArray[np.uint8]:
    return image.permute(0, 2, 3, 1).numpy().astype(np.uint8, order="C")
