"""The multi-resolution RCNN: ×2 stages with shared weights, each of which corrects the linear filter."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wsisr.models import linear_filter
from wsisr.models.layers import Layer, Teller, ToldConv, activated, admitted, told, trunk
from wsisr.models.managers import Managers
from wsisr.models.settings import RcnnSettings
from wsisr.models.tensors import centre
from wsisr.records import Degradation


class Stage(NamedTuple):
    kernel: Tensor
    layers: list[Layer]
    head: Layer
    recurrent: list[Layer]
    prelayer: list[Layer]
    activation: str


class StageResult(NamedTuple):
    image: Tensor
    correction: Tensor


class Rcnn(nn.Module):
    def __init__(self, settings: RcnnSettings) -> None:
        super().__init__()
        self.settings = settings
        width = settings.width
        self.linear = linear_filter.LinearFilter()
        self.teller = Teller()
        self.trunk = trunk(linear_filter.GUIDE, width, settings.depth)
        self.head = ToldConv(width, linear_filter.GUIDE, 1, gain=0)
        inputs = [linear_filter.GUIDE] + [width] * (settings.depth - 1) if settings.connections else []
        self.recurrent = nn.ModuleList(ToldConv(width, width, 1, gain=0) for _ in inputs)
        self.prelayer = nn.ModuleList(ToldConv(channels, width, 1, gain=0) for channels in inputs)
        self.managers = Managers(linear_filter.GUIDE)

    def margin(self, scale: int) -> int:
        return linear_filter.cascade_margin(linear_filter.REACH + self.settings.depth, scale)

    def stages(
        self, scale: int, degradation: Degradation, dtype: torch.dtype, full: bool = False
    ) -> list[Stage]:
        """The weights for one kind of input. With `full`, later stages expect real scans."""
        stages = []
        for index, kernel in enumerate(self.linear.kernels(scale, degradation, dtype)):
            scanned = index == 0 or full
            seen = Degradation() if index and full else degradation
            embedding = self.teller(told(seen, scale >> index, kernel.device, computed=not scanned))
            groups = (self.trunk, self.recurrent if index else (), self.prelayer if index else ())
            layers, recurrent, prelayer = ([conv(embedding, dtype) for conv in group] for group in groups)
            head = self.head(embedding, dtype)
            stages.append(Stage(kernel, layers, head, recurrent, prelayer, self.settings.activation))
        return stages


def run_stages(
    stages: list[Stage], scans: Sequence[Tensor], guide: Tensor, limit: int | None = None
) -> Iterator[StageResult]:
    """Each stage's result in turn. `guide` is that of `scans[0]`.

    A stage is fed its own scan if there is one (the paper's full mode), else the last stage's output.
    `limit` crops later stages' inputs, which keeps training cheap.
    """
    image = scans[0]
    below: list[Tensor] = []
    for index, stage in enumerate(stages):
        if index:
            side = min(image.shape[-1], limit or image.shape[-1])
            image = centre(scans[index] if index < len(scans) else image, side)
            guide = linear_filter.guide_of(image, stage.kernel)
        hidden = [admitted(guide, stage.activation)]
        for depth, layer in enumerate(stage.layers):
            features = layer(hidden[-1])
            if stage.recurrent:
                features += _from_below(stage, depth, below, features.shape[-1])
            hidden.append(activated(features, stage.activation))
        correction = stage.head(hidden[-1])
        image, below = linear_filter.doubled(image, guide, correction), hidden
        yield StageResult(image, correction)


def _from_below(stage: Stage, depth: int, below: list[Tensor], side: int) -> Tensor:
    """R[i] * up(H[i,j-1]) + P[i] * up(H[i-1,j-1]). Both are 1×1, so they run before the enlargement."""
    half = (side + 2) // 4 * 2
    links = stage.recurrent[depth](centre(below[depth + 1], half))
    links += stage.prelayer[depth](centre(below[depth], half))
    return centre(F.interpolate(links, scale_factor=2.0), side)
