"""What a model knows of its input, as a vector."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from wsisr.records import Degradation, Measures, jpeg_loss


def condition(degradation: Degradation, scale: int, device: torch.device, computed: bool = False) -> Tensor:
    """`computed` marks an earlier stage's output. A model that takes no measures reads the first eight."""
    measures = degradation if isinstance(degradation, Measures) else Measures(blur_given=True)
    loss = jpeg_loss(degradation.quality)
    values = [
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
    return torch.tensor(values, dtype=torch.float32, device=device)


def condition_count(measured: bool) -> int:
    return 14 if measured else 8
