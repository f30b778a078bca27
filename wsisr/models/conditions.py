"""What a model knows of its input, as a vector."""

import math

import torch
from torch import Tensor

from wsisr.records import Degradation, Measures, jpeg_loss

Told = Degradation | list[Degradation]
"""In training, a list: each image of a batch has its own."""


def condition(told: Told, scale: int, device: torch.device, computed: bool = False) -> Tensor:
    """`computed` marks an earlier stage's output. A model that takes no measures reads the first eight."""
    values = (
        [_values(x, scale, computed) for x in told]
        if isinstance(told, list)
        else _values(told, scale, computed)
    )
    return torch.tensor(values, dtype=torch.float32, device=device)


def condition_count(measured: bool) -> int:
    return 14 if measured else 8


def _values(degradation: Degradation, scale: int, computed: bool) -> list[float]:
    measures = degradation if isinstance(degradation, Measures) else Measures(blur_given=True)
    loss = jpeg_loss(degradation.quality)
    return [
        2.5 * degradation.blur,
        1.5 * loss,
        min(4 * loss, 1.0),
        loss * (degradation.coding == "rgb"),
        degradation.coding == "subsampled",
        scale > 2,
        scale > 4,
        computed,
        measures.blur_given,
        0 if measures.blur_given else 2 * math.log1p(measures.sharpening),
        math.log1p(measures.noise),
        math.log1p(measures.colour_noise),
        1.5 * math.log(min(max(measures.softness, 0.4), 3)),
        2 * (1 - measures.evidence) ** 2,
    ]
