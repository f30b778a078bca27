"""Plain resizing, as a model. It is also what smooth glass gets from every other."""

from collections.abc import Sequence

from torch import Tensor

from wsisr.geometry import Size
from wsisr.models.tensors import resize
from wsisr.models.upscaler import Decisions, Network, Setup, Upscaler
from wsisr.records import BICUBIC_REACH


def interpolated(crops: Tensor, margin: int, scale: int) -> Tensor:
    """8-bit tiles that come with `margin`, enlarged."""
    cut, edge = margin - BICUBIC_REACH, BICUBIC_REACH * scale
    inner = crops[:, cut : crops.shape[1] - cut, cut : crops.shape[2] - cut].contiguous()
    side = inner.shape[1] * scale
    return resize(inner, side, side, "bicubic")[:, edge:-edge, edge:-edge]


class Bicubic(Network):
    def upscaler(self, setup: Setup) -> Upscaler:
        return BicubicUpscaler(self.settings, setup)


class BicubicUpscaler(Upscaler):
    arithmetic = "uint8"

    def restore(self, crops: Tensor, extents: Sequence[Size]) -> tuple[Tensor, Decisions]:
        return interpolated(crops, self.margin, self.scale), Decisions()
