"""The weights of the linear filter."""

from abc import ABC, abstractmethod
from typing import get_args

import numpy as np
import torch
from torch import Tensor, nn

from wsisr.models.conditions import Told, condition, condition_count
from wsisr.models.integer_filter import IntegerKernel
from wsisr.models.linear_filter import FloatKernel, Kernel, bicubic_corner, narrowed, stage_count
from wsisr.records import LOSSLESS, MAX_BLUR, SCALES, WORST_QUALITY, Coding, jpeg_loss


class LinearFilter(nn.Module, ABC):
    """Kernels for the top left output pixel; the other three use its mirror images. Untrained, bicubic."""

    def __init__(self) -> None:
        super().__init__()
        self.later = nn.Buffer(bicubic_corner().repeat(len(SCALES) - 1, 1, 1, 1, 1))
        """For the last stage, and the one before it."""

    @property
    def device(self) -> torch.device:
        return self.later.device

    def kernels(self, scale: int, told: Told, dtype: torch.dtype, for_glass: bool = False) -> list[Kernel]:
        """One for each stage."""
        corners = self.corner(scale, told), *self.later[: stage_count(scale) - 1].flip(0)
        corners = tuple(map(narrowed, corners)) if for_glass else corners
        return [IntegerKernel(each) if dtype == torch.int8 else FloatKernel(each, dtype) for each in corners]

    @abstractmethod
    def corner(self, scale: int, told: Told) -> Tensor:
        """The first stage's kernel."""

    @abstractmethod
    def fix(self, scale: int, corner: Tensor) -> None:
        """Makes that the same whatever the degradation."""


class MeasuredFilter(LinearFilter):
    """A mix of kernels, in shares that a small network sets from the measures."""

    KERNELS = 24

    def __init__(self) -> None:
        super().__init__()
        self.shares = nn.Sequential(
            nn.Linear(condition_count(True), 64), nn.Tanh(), nn.Linear(64, self.KERNELS), nn.Tanh()
        ).requires_grad_(False)
        self.base = nn.Buffer(bicubic_corner().repeat(len(SCALES), 1, 1, 1, 1))
        self.parts = nn.Buffer(torch.zeros(*self.base.shape, self.KERNELS))

    def corner(self, scale: int, told: Told) -> Tensor:
        which = SCALES.index(scale)
        shares = self.shares(condition(told, scale, self.base.device))
        return self.base[which] + torch.inner(shares, self.parts[which])

    def fix(self, scale: int, corner: Tensor) -> None:
        self.base[SCALES.index(scale)], self.parts[SCALES.index(scale)] = corner, 0


class TabulatedFilter(LinearFilter):
    """That of a checkpoint of format 1: a table by scale, coding, quality and blur, which is interpolated."""

    CODINGS: tuple[Coding, ...] = get_args(Coding)
    QUALITIES = (LOSSLESS, 92.0, 80.0, 60.0, WORST_QUALITY)
    BLURS = (0.0, 0.15, 0.25, 0.325, 0.4, 0.5, 0.65, 0.8, MAX_BLUR)

    def __init__(self) -> None:
        super().__init__()
        grid = len(SCALES), len(self.CODINGS), len(self.QUALITIES), len(self.BLURS)
        self.first = nn.Buffer(bicubic_corner().repeat(*grid, 1, 1, 1, 1))

    def corner(self, scale: int, told: Told) -> Tensor:
        if isinstance(told, list):
            return torch.stack([self.corner(scale, each) for each in told])
        by_quality = _blend(jpeg_loss(told.quality), [jpeg_loss(each) for each in self.QUALITIES])
        by_blur = _blend(told.blur**2, [blur**2 for blur in self.BLURS])
        bank = self.first[SCALES.index(scale), self.CODINGS.index(told.coding)]
        return torch.tensordot(by_quality.outer(by_blur).to(bank), bank, 2)

    def fix(self, scale: int, corner: Tensor) -> None:
        self.first[SCALES.index(scale)] = corner


def _blend(value: float, nodes: list[float]) -> Tensor:
    return torch.tensor([np.interp(value, nodes, row) for row in np.eye(len(nodes))])
