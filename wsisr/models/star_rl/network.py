"""STAR-RL's networks: the worker's trunk and heads, and the managers."""

import torch
from torch import nn

from wsisr.models.conditions import Told, condition
from wsisr.models.integers import FEATURES, IntegerLayer, in_integers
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
        self.runs_in_integers = settings.activation == "bounded" and not settings.sees_change

    def upscaler(self, setup: Setup) -> StarUpscaler:
        return StarUpscaler(self.agents(setup.scale, setup.degradation, setup.dtype), setup)

    def agents(self, scale: int, told: Told, dtype: torch.dtype) -> Agents:
        known = condition(told, scale, self.linear.device)
        embedding, held = self.embedding(known), dtype if dtype.is_floating_point else torch.float32
        layers = [conv(embedding, held, self.settings.activation) for conv in self.trunk]
        # Strengths are linear in the patch's mean features, so they ride along as more channels of the head.
        first, second = self.heads[SCALES.index(scale)](embedding, held), self.strengths(embedding, held)
        weight, bias = (torch.cat(parts, known.ndim - 1) for parts in zip(first[:2], second[:2], strict=True))
        head = Layer(weight, bias)
        convs = (in_integers(layers), IntegerLayer(head, FEATURES)) if dtype == torch.int8 else (layers, head)
        weights = Weights(known, self.linear.kernels(scale, told, dtype), *convs)
        return Agents(self.settings, scale, weights, self.managers)
