"""Runs a trunk in 8-bit integers, which on a CPU with VNNI is twice as fast as bfloat16.

Only for the `bounded` activation: its fixed range needs no calibration, so no block depends on another.
"""

import torch
from torch import Tensor

from wsisr.models.layers import CEILING, DETAILS_BOUND, Layer

_DETAILS_STEP = DETAILS_BOUND / 127
_MIDDLE = torch.tensor(128.5)
_STEP = CEILING / 255
_GEOMETRY = [1, 1], [0, 0], [1, 1], 1  # Stride, padding, dilation, groups


class IntegerStack:
    def __init__(self, layers: list[Layer], head: Layer) -> None:
        first, *rest = layers
        self._layers = [
            _IntegerLayer(first, _DETAILS_STEP, 128),
            *(_IntegerLayer(each, _STEP, 0) for each in rest),
        ]
        self._head = _IntegerLayer(head, _STEP, 0)

    def __call__(self, details: Tensor) -> Tensor:
        steps = torch.add(_MIDDLE, details.float(), alpha=1 / _DETAILS_STEP).clamp_(1, 255)
        features = steps.to(torch.int16).to(torch.uint8)  # Torch has no fast path from float to uint8.
        for layer in self._layers:
            features = layer(features, _STEP, None, "relu")  # It saturates at the ceiling.
        return self._head(features, 1.0, torch.float32, "none")


class _IntegerLayer:
    def __init__(self, layer: Layer, step: float, zero: int) -> None:
        weight = layer.weight.float()
        self._scales = weight.abs().amax((1, 2, 3)).clamp(min=1e-12) / 127
        integers = (weight / self._scales[:, None, None, None]).round().to(torch.int8).contiguous()
        self._packed = torch.ops.onednn.qconv_prepack(integers, self._scales, step, zero, *_GEOMETRY, None)
        assert layer.bias is not None
        self._zeros, self._bias = torch.zeros(len(weight), dtype=torch.int64), layer.bias.float()
        self._input = step, zero

    def __call__(self, features: Tensor, step: float, dtype: torch.dtype | None, activation: str) -> Tensor:
        weights = self._packed, self._scales, self._zeros, self._bias
        return torch.ops.onednn.qconv2d_pointwise(
            features, *self._input, *weights, *_GEOMETRY, step, 0, dtype, activation, [], ""
        )
