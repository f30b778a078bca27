"""The linear filter as a model, and as what the networks start from."""

import math
from itertools import pairwise

from torch import Tensor, nn

from wsisr.measuring import meter
from wsisr.measuring.signs import SIGNS
from wsisr.models.conditions import condition_count
from wsisr.models.kernels import MeasuredFilter, TabulatedFilter
from wsisr.models.linear_filter import REACH, cascade_margin
from wsisr.models.settings import FilterSettings
from wsisr.models.tensors import centre
from wsisr.models.upscaler import Decisions, Network, Setup, Upscaler
from wsisr.records import Measures

VISIBLE_GRAIN = 0.75
"""In grey levels."""


class FilteredNetwork(Network):
    """One that starts from the linear filter. It carries the meter whose measures it was trained on."""

    settings: FilterSettings

    def __init__(self, settings: FilterSettings) -> None:
        super().__init__(settings)
        self.linear = MeasuredFilter() if settings.measured else TabulatedFilter()
        widths = (SIGNS, meter.WIDTH, meter.WIDTH, meter.READINGS) if settings.measured else ()
        self.meter = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(widths)).requires_grad_(False)
        self.conditions = condition_count(settings.measured)

    def for_glass(self, setup: Setup) -> Upscaler | None:
        """The filter changes grain, so where that shows, bare glass must get it too or have a border."""
        told = setup.degradation
        grainy = isinstance(told, Measures) and math.hypot(told.noise, told.colour_noise) >= VISIBLE_GRAIN
        return LinearUpscaler(self, setup, for_glass=True) if grainy else None


class Linear(FilteredNetwork):
    runs_in_integers = True

    def upscaler(self, setup: Setup) -> Upscaler:
        return LinearUpscaler(self, setup)


class LinearUpscaler(Upscaler):
    def __init__(self, net: FilteredNetwork, setup: Setup, for_glass: bool = False) -> None:
        super().__init__(net.settings, setup)
        self.margin = cascade_margin(REACH, setup.scale)
        self.kernels = net.linear.kernels(setup.scale, setup.degradation, setup.dtype, for_glass)
        self.spare_dead = net.settings.measured and not for_glass  # A dead pixel is not taken for glass.

    def restore(self, crops: Tensor, extents: Tensor) -> tuple[Tensor, Decisions]:
        image = self.kernels[0].of_crops(crops, self.spare_dead).enlarged(self.kernels[1:])
        return centre(image, self.tile_output_px), Decisions()
