"""The multi-resolution RCNN: ×2 stages with shared weights, each of which corrects the linear filter."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from wsisr.models import linear_filter
from wsisr.models.conditions import Told, condition
from wsisr.models.devices import fastest_float
from wsisr.models.integers import FEATURES, LINKS, IntegerLayer, in_integers
from wsisr.models.layers import ConditionedConv, ConditionEmbedding, Layer, trunk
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
        self.runs_in_integers = settings.activation == "bounded"

    def upscaler(self, setup: Setup) -> RcnnUpscaler:
        stages = self.stages(setup.scale, setup.degradation, setup.dtype)
        return RcnnUpscaler(self.settings, setup, stages, self.managers)

    @torch.inference_mode()
    def full_mode(self, scans: Sequence[Pixels], degradation: Degradation) -> Pixels:
        """Each stage is fed a real scan, twice as fine as the one before."""
        scale, (height, width, _) = 2 ** len(scans), scans[0].shape
        side, margin, device = max(height, width), margin_of(self.settings, scale), self.linear.device
        side += side % 2
        padding = np.array([[margin, margin + side - height], [margin, margin + side - width], [0, 0]])
        squares = [np.pad(scan, padding << index, "symmetric") for index, scan in enumerate(scans)]
        images = [to_float(torch.from_numpy(square)[None].to(device)) for square in squares]
        stages = self.stages(scale, degradation, fastest_float(device), full=True)
        *_, last = run_stages(stages, stages[0].kernel(images[0]), images[1:])
        return to_pixels(centre(last.image, side * scale))[0, : height * scale, : width * scale].cpu().numpy()

    def stages(self, scale: int, told: Told, dtype: torch.dtype, full: bool = False) -> list[Stage]:
        """The weights for one kind of input. With `full`, later stages expect real scans."""
        activation, stages = self.settings.activation, []
        held = dtype if dtype.is_floating_point else torch.float32
        for index, kernel in enumerate(self.linear.kernels(scale, told, dtype)):
            scanned = index == 0 or full
            seen = Degradation() if index and full else told
            embedding = self.embedding(condition(seen, scale >> index, self.linear.device, not scanned))
            layers, head = (
                [conv(embedding, held, activation) for conv in self.trunk],
                self.head(embedding, held),
            )
            recurrent, prelayer = (
                [conv(embedding, held) for conv in group if index]
                for group in (self.recurrent, self.prelayer)
            )
            if dtype == torch.int8:
                head = Layer(*(each[: linear_filter.DIFFERENCES] for each in head[:2]))
                layers, head = in_integers(layers), IntegerLayer(head, FEATURES)
                recurrent, prelayer = in_integers(recurrent, LINKS, FEATURES), in_integers(prelayer, LINKS)
            stages.append(Stage(kernel, layers, head, recurrent, prelayer, activation))
        return stages
