"""The RCNN's ×2 stages, as inference and training both run them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch.nn.functional as F
from torch import Tensor

from wsisr.models import linear_filter
from wsisr.models.layers import Conv, clamp_details
from wsisr.models.linear_filter import Filtered, Kernel
from wsisr.models.rcnn.settings import RcnnSettings
from wsisr.models.tensors import centre, repeated


class Stage(NamedTuple):
    kernel: Kernel
    layers: Sequence[Conv]
    head: Conv
    recurrent: Sequence[Conv]
    prelayer: Sequence[Conv]
    activation: str


class StageResult(NamedTuple):
    image: Tensor
    correction: Tensor


def margin_of(settings: RcnnSettings, scale: int) -> int:
    return linear_filter.cascade_margin(linear_filter.REACH + settings.depth, scale)


def run_stages(
    stages: list[Stage], filtered: Filtered, scans: Sequence[Tensor] = (), gate: Tensor | None = None
) -> Iterator[StageResult]:
    """Each stage's result in turn, from what the first one's kernel made.

    A later stage is fed its own one of `scans` if there is one (the paper's full mode), else the last
    stage's output. An image whose `gate` is false gets no correction.
    """
    image = filtered.image
    below: list[Tensor] = []
    for index, stage in enumerate(stages):
        if index:
            filtered = stage.kernel(
                centre(scans[index - 1], image.shape[-1]) if index <= len(scans) else image
            )
        hidden = [clamp_details(filtered.details, stage.activation)]
        for depth, layer in enumerate(stage.layers):
            links = _from_below(stage, depth, below, hidden[-1].shape[-1] - 2) if stage.recurrent else None
            hidden.append(layer(hidden[-1], links))
        correction = stage.head(hidden[-1])
        if gate is not None:
            correction *= gate[:, None, None, None]
        image, below = filtered.doubled(correction), hidden
        yield StageResult(image, correction)


def _from_below(stage: Stage, depth: int, below: list[Tensor], side: int) -> Tensor:
    """R[i] * up(H[i,j-1]) + P[i] * up(H[i-1,j-1]). Both are 1×1, so they run before the enlargement."""
    half = (side + 2) // 4 * 2
    links = stage.recurrent[depth](_cropped(below[depth + 1], half))
    links = stage.prelayer[depth](_cropped(below[depth], half), links)
    return _cropped(repeated(links), side)


def _cropped(features: Tensor, side: int) -> Tensor:
    """The gradient of a slice has another layout than the features, which slows all that follows."""
    cut = (features.shape[-1] - side) // 2
    return F.pad(features, [-cut] * 4) if features.requires_grad else centre(features, side)
