"""Plain resizing, as a model. It is also what smooth glass gets from every other."""

from dataclasses import replace

from torch import Tensor

from wsisr.models.devices import CPU
from wsisr.models.settings import Settings
from wsisr.models.tensors import centre, resize
from wsisr.models.upscaler import Decisions, Network, Setup, Upscaler


class Bicubic(Network):
    def upscaler(self, setup: Setup) -> Upscaler:
        return BicubicUpscaler(self.settings, setup)


class BicubicUpscaler(Upscaler):
    arithmetic = "uint8"

    def __init__(self, settings: Settings, setup: Setup) -> None:
        """It runs on the CPU, which is quicker than a copy to a GPU and back."""
        super().__init__(settings, replace(setup, device=CPU))
        self.cpu_batch = 32

    def restore(self, crops: Tensor, extents: Tensor) -> tuple[Tensor, Decisions]:
        side = crops.shape[1] * self.scale
        enlarged = resize(crops.contiguous(), side, side, "bicubic").permute(0, 3, 1, 2)
        return centre(enlarged, self.tile_output_px), Decisions()
