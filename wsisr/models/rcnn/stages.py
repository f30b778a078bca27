"""The RCNN's ×2 stages, as inference and training both run them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch.nn.functional as F
from torch import Tensor

from wsisr.models import linear_filter
from wsisr.models.layers import Layer, activated, clamp_details
from wsisr.models.rcnn.settings import RcnnSettings
from wsisr.models.tensors import centre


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


def margin_of(settings: RcnnSettings, scale: int) -> int:
    return linear_filter.cascade_margin(linear_filter.REACH + settings.depth, scale)


def run_stages(stages: list[Stage], scans: Sequence[Tensor], details: Tensor) -> Iterator[StageResult]:
    """Each stage's result in turn. `details` are those of `scans[0]`.

    A stage is fed its own scan if there is one (the paper's full mode), else the last stage's output.
    """
    image = scans[0]
    below: list[Tensor] = []
    for index, stage in enumerate(stages):
        if index:
            image = centre(scans[index], image.shape[-1]) if index < len(scans) else image
            details = linear_filter.details_of(image, stage.kernel)
        hidden = [clamp_details(details, stage.activation)]
        for depth, layer in enumerate(stage.layers):
            features = layer(hidden[-1])
            if stage.recurrent:
                features += _from_below(stage, depth, below, features.shape[-1])
            hidden.append(activated(features, stage.activation))
        correction = stage.head(hidden[-1])
        image, below = linear_filter.doubled(image, details, correction), hidden
        yield StageResult(image, correction)


def _from_below(stage: Stage, depth: int, below: list[Tensor], side: int) -> Tensor:
    """R[i] * up(H[i,j-1]) + P[i] * up(H[i-1,j-1]). Both are 1×1, so they run before the enlargement."""
    half = (side + 2) // 4 * 2
    links = stage.recurrent[depth](_cropped(below[depth + 1], half))
    links += stage.prelayer[depth](_cropped(below[depth], half))
    return _cropped(F.interpolate(links, scale_factor=2.0), side)


def _cropped(features: Tensor, side: int) -> Tensor:
    """The gradient of a slice has another layout than the features, which slows all that follows."""
    cut = (features.shape[-1] - side) // 2
    return F.pad(features, [-cut] * 4) if features.requires_grad else centre(features, side)
