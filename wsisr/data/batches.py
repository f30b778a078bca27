"""Cuts training batches from scans and their truths."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wsisr.data.images import random_square
from wsisr.models.linear_filter import stage_count
from wsisr.models.tensors import to_float
from wsisr.records import Degradation, Pixels
from wsisr.slides.regions import mirrored_crop

MIRRORS = ((), (1,), (2,), (1, 2))


class Lesson(NamedTuple):
    images: dict[int, Pixels]
    """By factor: 1 is the scan, and the others are what a model should make of it."""
    degradation: Degradation
    """As the model is told it."""


@dataclass(frozen=True)
class Batch:
    scan: Tensor
    """The input, in 8 bits."""
    ladder: list[Tensor]
    """The input as an image, then the truth at each doubling, all of the same area."""
    told: list[Degradation]
    """Of each crop."""

    @property
    def scale(self) -> int:
        return 1 << (len(self.ladder) - 1)


def cropped(
    lessons: Sequence[Lesson], rng: np.random.Generator, scale: int, side: int, device: torch.device
) -> Batch:
    """A crop of each."""
    places = [random_square(rng, lesson.images[1], side) for lesson in lessons]
    # Mirrored but not transposed: a line scanner blurs one axis more than the other.
    mirrors, rungs = MIRRORS[rng.integers(len(MIRRORS))], []
    for factor in (1 << stage for stage in range(stage_count(scale) + 1)):
        crops = [
            mirrored_crop(x.images[factor], at.scaled(factor)) for x, at in zip(lessons, places, strict=True)
        ]
        rungs.append(torch.from_numpy(np.stack(crops)).to(device).flip(mirrors))
    return Batch(rungs[0], [to_float(rung) for rung in rungs], [lesson.degradation for lesson in lessons])
