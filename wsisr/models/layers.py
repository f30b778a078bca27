"""Convolutions that are conditioned on what the input went through, at no cost per pixel."""

from __future__ import annotations

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

SLOPE = 0.1
CEILING = 4.0
DETAILS_BOUND = 6.0
_SMALL_IMAGE = 20480


class Layer(NamedTuple):
    weight: Tensor
    bias: Tensor

    def __call__(self, features: Tensor) -> Tensor:
        # To a small image that is alone in its batch, torch gives another kernel, which rounds otherwise.
        if len(features) == 1 and features.numel() <= _SMALL_IMAGE:
            return self(torch.cat([features, features]))[:1]
        return F.conv2d(features, self.weight, self.bias)


def clamp_details(details: Tensor, activation: str) -> Tensor:
    """The details as a trunk's first layer takes them."""
    return details.clamp(-DETAILS_BOUND, DETAILS_BOUND) if activation == "bounded" else details


def activated(features: Tensor, activation: str) -> Tensor:
    if activation == "leaky":
        return F.leaky_relu_(features, SLOPE)
    # In place, the gradient would need a copy.
    return F.hardtanh(features, 0, CEILING, inplace=not features.requires_grad)


class ConditionedConv(nn.Module):
    """An unpadded convolution whose gain and bias, per output channel, follow the condition."""

    def __init__(self, inputs: int, outputs: int, side: int, gain: float = 1.0, skip: bool = False) -> None:
        super().__init__()
        self.shape = outputs, side, side, inputs
        fan_in = side * side * inputs
        # Held as a matrix, which is what the Muon optimiser works on.
        self.matrix = nn.Parameter(torch.randn(outputs, fan_in) * gain / fan_in**0.5)
        self.modulation = nn.Parameter(torch.zeros(2 * outputs, ConditionEmbedding.WIDTH))
        self.bias = nn.Parameter(torch.zeros(outputs))
        # A skip connection folded into the kernel: deep stacks train as residual ones and run as plain ones.
        identity = torch.zeros(self.shape)
        if skip:
            identity[:, side // 2, side // 2] = torch.eye(outputs)
        self.identity = nn.Buffer(identity.flatten(1), persistent=False)

    def forward(self, embedding: Tensor, dtype: torch.dtype) -> Layer:
        gain, shift = (self.modulation @ embedding).chunk(2)
        weight = torch.addcmul(self.identity, self.matrix, 1 + gain[:, None])
        return Layer(weight.to(dtype).view(self.shape).permute(0, 3, 1, 2), (self.bias + shift).to(dtype))


class ConditionEmbedding(nn.Module):
    """Turns a `condition` into the embedding that a network's convolutions share."""

    WIDTH = 16

    def __init__(self, conditions: int) -> None:
        super().__init__()
        self.linear = nn.Linear(conditions, self.WIDTH)

    def forward(self, values: Tensor) -> Tensor:
        return torch.tanh(self.linear(values[: self.linear.in_features])) / 2


def trunk(inputs: int, width: int, depth: int) -> nn.ModuleList:
    hidden = [ConditionedConv(width, width, 3, gain=0.4, skip=True) for _ in range(depth - 1)]
    return nn.ModuleList([ConditionedConv(inputs, width, 3), *hidden])
