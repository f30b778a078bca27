"""Cuts training batches from a scan and its truths."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wsisr.data.crops import random_square, turned
from wsisr.models.linear_filter import stage_count
from wsisr.models.tensors import to_float
from wsisr.records import Degradation, Pixels
from wsisr.slides.regions import mirrored_crop


class Lesson(NamedTuple):
    images: dict[int, Pixels]
    """By factor: 1 is the scan, and the others are what a model should make of it."""
    degradation: Degradation
    """As the model is told it."""


@dataclass(frozen=True)
class Batch:
    """Crops that all went through the same degradation, so that one set of weights serves them."""

    scan: Tensor
    """The input, in 8 bits."""
    ladder: list[Tensor]
    """The input as an image, then the truth at each doubling, all of the same area."""
    degradation: Degradation

    @property
    def scale(self) -> int:
        return 1 << (len(self.ladder) - 1)

    def to(self, device: torch.device) -> Batch:
        return Batch(self.scan.to(device), [image.to(device) for image in self.ladder], self.degradation)


def cropped(lesson: Lesson, rng: np.random.Generator, scale: int, count: int, side: int) -> Batch:
    # Mirrored but not transposed: a line scanner blurs one axis more than the other.
    places = [(random_square(rng, lesson.images[1], side), int(rng.integers(4))) for _ in range(count)]
    rungs = []
    for factor in (1 << stage for stage in range(stage_count(scale) + 1)):
        crops = [turned(mirrored_crop(lesson.images[factor], at.scaled(factor)), turn) for at, turn in places]
        rungs.append(torch.from_numpy(np.stack(crops)))
    return Batch(rungs[0], [to_float(rung) for rung in rungs], lesson.degradation)
