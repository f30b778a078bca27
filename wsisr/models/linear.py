"""The least-squares filter alone, as a model."""

from __future__ import annotations

from collections.abc import Sequence

from torch import Tensor

from wsisr.geometry import Size
from wsisr.models.linear_filter import REACH, LinearFilter, cascade_margin, details_of, enlarged
from wsisr.models.settings import Settings
from wsisr.models.tensors import centre, to_float, to_pixels
from wsisr.models.upscaler import Decisions, Network, Setup, Upscaler


class Linear(Network):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.linear = LinearFilter()

    def upscaler(self, setup: Setup) -> Upscaler:
        return LinearUpscaler(self, setup)


class LinearUpscaler(Upscaler):
    cpu_batch = 4

    def __init__(self, net: Linear, setup: Setup) -> None:
        super().__init__(net.settings, setup)
        self.margin = cascade_margin(REACH, setup.scale)
        self.kernels = net.linear.kernels(setup.scale, setup.degradation, setup.dtype)

    def restore(self, crops: Tensor, extents: Sequence[Size]) -> tuple[Tensor, Decisions]:
        image = to_float(crops)
        image = enlarged(image, details_of(image, self.kernels[0]), self.kernels)
        return to_pixels(centre(image, self.tile_output_px)), Decisions()
