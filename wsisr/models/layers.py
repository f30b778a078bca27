"""Convolutions that are conditioned on what the input went through, at no cost per pixel."""

from functools import partial
from typing import NamedTuple, Protocol

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wsisr.models.native import conv2d
from wsisr.models.settings import NetworkSettings

SLOPE = 0.1
CEILING = 4.0
DETAILS_BOUND = 6.0


class Conv(Protocol):
    def __call__(self, features: Tensor, links: Tensor | None = None) -> Tensor:
        """`links` are added before the activation, and may be overwritten."""


class Layer(NamedTuple):
    weight: Tensor
    """In training, with a first dimension for the images of the batch: each has its own."""
    bias: Tensor | None = None
    activation: str | None = None

    def __call__(self, features: Tensor, links: Tensor | None = None) -> Tensor:
        features = self._convolved(features)
        if links is not None:
            features += links
        if self.activation == "bounded":  # In place, the gradient would need a copy.
            return F.hardtanh(features, 0, CEILING, inplace=not features.requires_grad)
        return F.leaky_relu_(features, SLOPE) if self.activation else features

    def _convolved(self, features: Tensor) -> Tensor:
        if self.weight.ndim == 5:
            return self._one_by_one(features) if features.is_cpu else self._as_groups(features)
        return conv2d(features, self.weight, self.bias)

    def _one_by_one(self, features: Tensor) -> Tensor:
        biases = [None] * len(features) if self.bias is None else self.bias
        return torch.cat(
            [F.conv2d(*each) for each in zip(features.split(1), self.weight, biases, strict=True)]
        )

    def _as_groups(self, features: Tensor) -> Tensor:
        joined = features.permute(2, 3, 0, 1).flatten(2)[None].permute(0, 3, 1, 2)
        bias = None if self.bias is None else self.bias.flatten()
        result = F.conv2d(joined, self.weight.flatten(0, 1), bias, groups=len(features))
        return result[0].unflatten(0, (len(features), -1))


def clamp_details(details: Tensor, activation: str) -> Tensor:
    """The details as a trunk's first layer takes them."""
    is_unbounded = activation == "bounded" and details.is_floating_point()
    return details.clamp(-DETAILS_BOUND, DETAILS_BOUND) if is_unbounded else details


class ConditionedConv(nn.Module):
    """An unpadded convolution whose gain and bias, per output channel, follow the condition.

    If it is `pliant`, so does every weight. That costs nothing once the condition is folded in.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        side: int,
        gain: float = 0.0,
        skip: bool = False,
        pliant: bool = False,
    ) -> None:
        super().__init__()
        self.shape = outputs, side, side, inputs
        fan_in = side * side * inputs
        # Held as a matrix, which is what the Muon optimiser works on.
        self.matrix = nn.Parameter(torch.randn(outputs, fan_in) * gain / fan_in**0.5)
        self.modulation = nn.Parameter(torch.zeros(2 * outputs, ConditionEmbedding.WIDTH))
        self.bias = nn.Parameter(torch.zeros(outputs))
        changes = torch.zeros(outputs, fan_in * ConditionEmbedding.WIDTH)
        self.matrix_changes = nn.Parameter(changes) if pliant else None
        # A skip connection folded into the kernel: deep stacks train as residual ones and run as plain ones.
        identity = torch.zeros(self.shape)
        if skip:
            identity[:, side // 2, side // 2] = torch.eye(outputs)
        self.identity = nn.Buffer(identity.flatten(1), persistent=False)

    def forward(self, embedding: Tensor, dtype: torch.dtype, activation: str | None = None) -> Layer:
        gain, shift = torch.inner(embedding, self.modulation).chunk(2, -1)
        weight = torch.addcmul(self.identity, self.matrix, 1 + gain[..., None])
        if self.matrix_changes is not None:
            weight = weight + torch.inner(embedding, self.matrix_changes.view(*self.matrix.shape, -1))
        weight = weight.to(dtype).unflatten(-1, self.shape[1:]).movedim(-1, -3)
        return Layer(weight, (self.bias + shift).to(dtype), activation)


class ConditionEmbedding(nn.Module):
    """Turns a `condition` into the embedding that a network's convolutions share."""

    WIDTH = 16

    def __init__(self, conditions: int) -> None:
        super().__init__()
        self.linear = nn.Linear(conditions, self.WIDTH)

    def forward(self, values: Tensor) -> Tensor:
        return torch.tanh(self.linear(values[..., : self.linear.in_features])) / 2


def trunk(inputs: int, settings: NetworkSettings) -> nn.ModuleList:
    width, conv = settings.width, partial(ConditionedConv, side=3, pliant=settings.pliant)
    hidden = [conv(width, width, gain=0.4, skip=True) for _ in range(settings.depth - 1)]
    return nn.ModuleList([conv(inputs, width, gain=1.0), *hidden])
