"""Gives tiles to an upscaler in batches that suit its device."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from wsisr.models.tensors import to_pixels
from wsisr.models.upscaler import Decisions, Upscaler


class Restored(NamedTuple):
    """Each has a row for every tile."""

    pixels: Tensor
    finite: Tensor
    """False where reduced precision has overflowed, which would otherwise be black."""
    decisions: Decisions

    @classmethod
    @torch.inference_mode()
    def by(cls, upscaler: Upscaler, crops: Tensor, extents: Tensor) -> Restored:
        image, decisions = upscaler.restore(crops, extents)
        sums = image.sum((1, 2, 3)) if image.is_floating_point() else image[:, 0, 0, 0]
        return cls(to_pixels(image), sums.isfinite(), decisions)

    def mapped(self, change: Callable[[Tensor], Tensor]) -> Restored:
        return Restored(change(self.pixels), change(self.finite), self.decisions.mapped(change))


class Batches(ABC):
    """Any number of threads may use it at once."""

    def __init__(self, upscaler: Upscaler) -> None:
        self.upscaler = upscaler

    @abstractmethod
    def restore(self, crops: Tensor, extents: Tensor) -> Iterator[Restored]:
        """As the upscaler does, in parts and in order. What it takes and gives is on the host."""


class CpuBatches(Batches):
    def restore(self, crops: Tensor, extents: Tensor) -> Iterator[Restored]:
        for first in range(0, len(crops), self.upscaler.cpu_batch):
            part = slice(first, first + self.upscaler.cpu_batch)
            yield Restored.by(self.upscaler, crops[part], extents[part])
