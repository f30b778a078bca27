"""Bilinear enlargement and an unsharp mask of a learned strength."""

import torch
import torch.nn.functional as F

from wsisr.models.settings import Settings
from wsisr.models.tensors import centre, to_float
from wsisr.models.upscaler import Decisions, Network, Upscaler


class ToySettings(Settings, frozen=True):
    radius: int = 1


class Toy(Network):
    def __init__(self, settings):
        super().__init__(settings)
        self.strength = torch.nn.Parameter(torch.tensor(0.5))

    def upscaler(self, setup):
        return ToyUpscaler(self, setup)


class ToyUpscaler(Upscaler):
    def __init__(self, net, setup):
        super().__init__(net.settings, setup)
        self.strength, self.radius = float(net.strength), net.settings.radius
        self.margin = self.radius + 2

    def restore(self, crops, extents):
        image = to_float(crops)
        smooth = F.avg_pool2d(image, 2 * self.radius + 1, 1, self.radius)
        image = F.interpolate(
            image + self.strength * (image - smooth), scale_factor=self.scale, mode="bilinear"
        )
        return centre(image, self.tile_output_px), Decisions()
