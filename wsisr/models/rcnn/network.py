"""The multi-resolution RCNN: ×2 stages with shared weights, each of which corrects the linear filter."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from wsisr.models import linear_filter
from wsisr.models.conditions import Told, condition
from wsisr.models.devices import fastest_precision
from wsisr.models.integers import IntegerStack
from wsisr.models.layers import ConditionedConv, ConditionEmbedding, trunk
from wsisr.models.linear import FilteredNetwork
from wsisr.models.managers import Managers
from wsisr.models.rcnn.settings import RcnnSettings
from wsisr.models.rcnn.stages import Stage, margin_of, run_stages
from wsisr.models.rcnn.upscaler import RcnnUpscaler
from wsisr.models.tensors import centre, to_float, to_pixels
from wsisr.models.upscaler import Setup
from wsisr.records import Degradation, Pixels


class Rcnn(FilteredNetwork):
    settings: RcnnSettings

    def __init__(self, settings: RcnnSettings) -> None:
        super().__init__(settings)
        width = settings.width
        self.embedding = ConditionEmbedding(self.conditions)
        self.trunk = trunk(linear_filter.CHANNELS, settings)
        self.head = ConditionedConv(width, linear_filter.CHANNELS, 1, pliant=settings.pliant)
        inputs = [linear_filter.CHANNELS] + [width] * (settings.depth - 1) if settings.connections else []
        self.recurrent = nn.ModuleList(ConditionedConv(width, width, 1) for _ in inputs)
        self.prelayer = nn.ModuleList(ConditionedConv(channels, width, 1) for channels in inputs)
        self.managers = Managers(linear_filter.CHANNELS, self.conditions)

    def upscaler(self, setup: Setup) -> RcnnUpscaler:
        # Later stages add their connections before each activation, which the integer kernels cannot do.
        in_integers = setup.integers and self.settings.activation == "bounded" and setup.scale == 2
        stages = self.stages(setup.scale, setup.degradation, setup.dtype, integers=in_integers)
        integers = IntegerStack(stages[0].layers, stages[0].head) if in_integers else None
        return RcnnUpscaler(self.settings, setup, stages, self.managers, integers)

    @torch.inference_mode()
    def full_mode(self, scans: Sequence[Pixels], degradation: Degradation) -> Pixels:
        """Each stage is fed a real scan, twice as fine as the one before."""
        scale, (height, width, _) = 2 ** len(scans), scans[0].shape
        side, margin, device = max(height, width), margin_of(self.settings, scale), self.linear.later.device
        side += side % 2
        padding = np.array([[margin, margin + side - height], [margin, margin + side - width], [0, 0]])
        squares = [np.pad(scan, padding << index, "symmetric") for index, scan in enumerate(scans)]
        images = [to_float(torch.from_numpy(square)[None].to(device)) for square in squares]
        stages = self.stages(scale, degradation, fastest_precision(device), full=True)
        *_, last = run_stages(stages, images, linear_filter.details_of(images[0], stages[0].kernel))
        return to_pixels(centre(last.image, side * scale))[0, : height * scale, : width * scale].cpu().numpy()

    def stages(
        self, scale: int, told: Told, dtype: torch.dtype, full: bool = False, integers: bool = False
    ) -> list[Stage]:
        """The weights for one kind of input. With `full`, later stages expect real scans."""
        kernels, stages = self.linear.kernels(scale, told, dtype), []
        dtype = torch.float32 if integers else dtype
        for index, kernel in enumerate(kernels):
            scanned = index == 0 or full
            seen = Degradation() if index and full else told
            embedding = self.embedding(condition(seen, scale >> index, kernel.device, computed=not scanned))
            groups = (self.trunk, self.recurrent if index else (), self.prelayer if index else ())
            layers, recurrent, prelayer = ([conv(embedding, dtype) for conv in group] for group in groups)
            head = self.head(embedding, dtype)
            stages.append(Stage(kernel, layers, head, recurrent, prelayer, self.settings.activation))
        return stages
