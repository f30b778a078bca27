"""The error of any kernel on a pair of images, in closed form."""

from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from wsisr.models.dead_pixels import spikes_in
from wsisr.models.linear_filter import REACH, SIDE
from wsisr.models.tensors import centre, to_float, windows

TAPS = 3 * SIDE * SIDE
EDGE = 2
"""Input pixels at a crop's edge, where the simulated blur had no context."""


class Moments(NamedTuple):
    """A kernel `k` of taps × RGB has the mean squared error `k · (gram @ k − 2 cross) / 3 + power`."""

    gram: Tensor
    cross: Tensor
    power: Tensor

    def error(self, kernel: Tensor) -> Tensor:
        return (kernel * (self.gram @ kernel - 2 * self.cross)).sum((-2, -1)) / 3 + self.power

    def along(self, basis: Tensor) -> Moments:
        """For kernels that are `basis @ k`."""
        return Moments(basis.T @ self.gram @ basis, basis.T @ self.cross, self.power)

    def solved(self) -> Tensor:
        """The best kernel for them all, along the first dimension."""
        # PSNR is a mean of logarithms, so a pair counts in inverse proportion to its error.
        gram, cross = (torch.tensordot(1 / (self.power + 8), each, 1).double() for each in self[:2])
        ridge = torch.eye(len(gram)) * (1e-6 * gram.diagonal().mean() + 1e-6)
        return torch.linalg.solve(gram + ridge, cross).float()


def moments_of(low: Tensor, high: Tensor) -> Moments:
    """Of one 8-bit image and its truth, twice as large. Each output pixel takes the kernel's mirror image."""
    image = to_float(low[None])
    side = image.shape[-1] - 2 * (REACH + EDGE)
    inputs = centre(image - sum(spikes for _, spikes in spikes_in(low[None])), side + 2 * REACH)
    # Neighbouring windows say much the same, so one in nine is enough.
    around = windows(inputs.permute(0, 2, 3, 1), SIDE, 3).flatten(0, 2).permute(0, 3, 1, 2)
    middle = around[..., REACH, REACH]
    phases = windows(centre(to_float(high[None]), 2 * side).permute(0, 2, 3, 1), 2, 6).flatten(0, 2)
    taps, wanted = (around - middle[..., None, None]).flatten(1), (phases - middle[:, None, None]).flatten(1)
    rows = torch.cat([taps, wanted], 1)
    gram, *cross = (taps.T @ rows / len(rows)).split([TAPS, 3, 3, 3, 3], 1)
    return Moments(
        torch.stack([gram.take(order[:, None] * TAPS + order) for order in _mirrors()]).mean(0),
        torch.stack([each[order] for each, order in zip(cross, _mirrors(), strict=True)]).mean(0),
        wanted.square().mean(),
    )


def stacked(each: list[Moments]) -> Moments:
    return Moments(*map(torch.stack, zip(*each, strict=True)))


def corner_of(kernel: Tensor) -> Tensor:
    """From taps × RGB × … to the filter's RGB × RGB × side × side × …, which keeps flat colour as it is."""
    corner = kernel.transpose(0, 1).unflatten(1, (3, SIDE, SIDE)).clone()
    corner[:, :, REACH, REACH] -= corner.sum((2, 3))
    return corner


@cache
def symmetric_kernels() -> Tensor:
    """Taps × basis, of the kernels that treat both axes alike."""
    identity = torch.eye(TAPS).view(TAPS, 3, SIDE, SIDE)
    row, column = torch.triu_indices(SIDE, SIDE)
    off_centre = (row != REACH) | (column != REACH)
    return (identity + identity.mT)[:, :, row[off_centre], column[off_centre]].flatten(1)


@cache
def _mirrors() -> list[Tensor]:
    taps = torch.arange(TAPS).view(3, SIDE, SIDE)
    return [taps.flip(axes).flatten() for axes in ((), (2,), (1,), (1, 2))]
