"""STAR-RL's networks: the worker's trunk and heads, and the managers."""

import torch
from torch import nn

from wsisr.models.conditions import Told, condition
from wsisr.models.layers import ConditionedConv, ConditionEmbedding, Layer, trunk
from wsisr.models.linear import FilteredNetwork
from wsisr.models.linear_filter import CHANNELS
from wsisr.models.managers import Managers
from wsisr.models.star_rl.agents import CHANGE, Agents, Weights
from wsisr.models.star_rl.settings import StarSettings
from wsisr.models.star_rl.upscaler import StarUpscaler
from wsisr.models.upscaler import Setup
from wsisr.records import ACTIONS, SCALES, STRENGTHS


class StarRl(FilteredNetwork):
    settings: StarSettings

    def __init__(self, settings: StarSettings) -> None:
        super().__init__(settings)
        channels = CHANNELS + CHANGE * settings.sees_change
        outputs = 1 if settings.policy == "guided" else len(ACTIONS)
        self.embedding = ConditionEmbedding(self.conditions)
        self.trunk = trunk(channels, settings)
        self.heads = nn.ModuleList(
            ConditionedConv(settings.width, outputs * s * s, 1, pliant=settings.pliant) for s in SCALES
        )
        self.strengths = ConditionedConv(settings.width, len(STRENGTHS), 1)
        self.managers = Managers(channels, self.conditions)

    def upscaler(self, setup: Setup) -> StarUpscaler:
        integers = setup.integers and self.settings.activation == "bounded"
        return StarUpscaler(self.agents(setup.scale, setup.degradation, setup.dtype, integers), setup)

    def agents(self, scale: int, told: Told, dtype: torch.dtype, integers: bool = False) -> Agents:
        kernels = self.linear.kernels(scale, told, dtype)
        known = condition(told, scale, kernels[0].device)
        embedding = self.embedding(known)
        dtype = torch.float32 if integers else dtype
        layers = [conv(embedding, dtype) for conv in self.trunk]
        # Strengths are linear in the patch's mean features, so they ride along as more channels of the head.
        heads = self.heads[SCALES.index(scale)](embedding, dtype), self.strengths(embedding, dtype)
        head = Layer(*(torch.cat(parts, known.ndim - 1) for parts in zip(*heads, strict=True)))
        return Agents(self.settings, scale, Weights(known, kernels, layers, head), self.managers, integers)
