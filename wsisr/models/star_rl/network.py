"""STAR-RL's networks, and the moves that inference and training share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from wsisr.models import linear_filter
from wsisr.models.integers import IntegerStack
from wsisr.models.layers import Layer, Teller, ToldConv, activated, admitted, told, trunk
from wsisr.models.managers import Managers
from wsisr.models.settings import StarSettings
from wsisr.models.star_rl import actions
from wsisr.models.tensors import centre, windows
from wsisr.records import ACTIONS, SCALES, STRENGTHS, Degradation

CHANGE = 4
"""Channels that show the networks the change so far, where a pixel can be worked more than once."""


class StarRl(nn.Module):
    def __init__(self, settings: StarSettings) -> None:
        super().__init__()
        self.settings = settings
        self.sees_change = settings.steps > 1 or settings.positions == "free"
        channels = linear_filter.GUIDE + CHANGE * self.sees_change
        outputs = 1 if settings.policy == "guided" else len(ACTIONS)
        self.linear = linear_filter.LinearFilter()
        self.teller = Teller()
        self.trunk = trunk(channels, settings.width, settings.depth)
        self.heads = nn.ModuleList(ToldConv(settings.width, outputs * s * s, 1, gain=0) for s in SCALES)
        self.strengths = ToldConv(settings.width, len(STRENGTHS), 1, gain=0)
        self.managers = Managers(channels)

    def margin(self, scale: int) -> int:
        start = linear_filter.cascade_margin(linear_filter.REACH, scale, actions.REACH)
        return max(start, linear_filter.REACH + self.settings.depth)


@dataclass
class State:
    """Square tiles or patches, each with its context."""

    guide: Tensor
    """What the networks see, at the input's resolution."""
    image: Tensor


class Places(NamedTuple):
    """Patches, by their tile and their position in spM's grid."""

    tile: Tensor
    row: Tensor
    column: Tensor


class Proposal(NamedTuple):
    features: Tensor | None
    """The trunk's, for a critic in training."""
    output: Tensor
    """Per pixel: the predicted correction in grey levels, or a score for each action."""
    strengths: Tensor


class Agents:
    """The worker and its managers, set up for one scale and kind of input."""

    def __init__(
        self, net: StarRl, scale: int, degradation: Degradation, dtype: torch.dtype, integers: bool = False
    ) -> None:
        self.net, self.scale, self.settings = net, scale, net.settings
        self.kernels = net.linear.kernels(scale, degradation, dtype)
        self.told = told(degradation, scale, self.kernels[0].device)
        embedding = net.teller(self.told)
        dtype = torch.float32 if integers else dtype
        self.layers = [conv(embedding, dtype) for conv in net.trunk]
        # Strengths are linear in the patch's mean features, so they ride along as more channels of the head.
        heads = net.heads[SCALES.index(scale)](embedding, dtype), net.strengths(embedding, dtype)
        self.head = Layer(*(torch.cat(parts) for parts in zip(*heads, strict=True)))
        self.integers = IntegerStack(self.layers, self.head) if integers else None
        self.limits = self.told.new_tensor(actions.LIMITS)
        self.nudge = self.settings.nudge * linear_filter.stage_count(scale)
        self.patch = self.settings.patch // scale
        self.stride = self.patch if self.settings.positions == "grid" else 1

    def begin(self, crops: Tensor) -> State:
        """The linear start of crops that have the network's margin."""
        side = crops.shape[-1] - 2 * self.net.margin(self.scale)
        guide = linear_filter.guide_of(crops, self.kernels[0])
        start = linear_filter.enlarged(crops, guide, self.kernels)
        start = centre(start, side * self.scale + 2 * actions.REACH).contiguous().clamp_(0, 255)
        guide = centre(guide, side + 2 * self.settings.depth)
        return State(F.pad(guide, (0, 0, 0, 0, 0, CHANGE)) if self.net.sees_change else guide, start)

    def survey(self, tiles: State) -> Tensor:
        """The managers' features at each position of a patch."""
        guide = centre(tiles.guide, tiles.guide.shape[-1] - 2 * self.settings.depth)
        return self.net.managers.survey(guide, self.told, self.patch, self.stride)

    def goals(self, features: Tensor) -> Tensor:
        """spM's goal map."""
        rating = self.net.managers.rating(features)
        if self.settings.positions == "grid":
            return rating
        # The paper pools along each axis and takes the outer product; these are its logits.
        return rating.mean(1, keepdim=True) + rating.mean(2, keepdim=True)

    def cut(self, tiles: State, places: Places) -> State:
        guide, image = self._windows(tiles, self.settings.depth, actions.REACH)
        return State(_taken(guide, places).permute(0, 3, 1, 2), _taken(image, places))

    def paste(self, tiles: State, places: Places, patches: State) -> None:
        guide, image = self._windows(tiles, 0, 0)
        _put(image, places, centre(patches.image, self.settings.patch))
        if self.net.sees_change:
            _put(guide, places, centre(patches.guide, self.patch).permute(0, 2, 3, 1))

    def propose(self, patches: State) -> Proposal:
        if self.integers:
            features, head = None, self.integers(patches.guide)
        else:
            features = admitted(patches.guide, self.settings.activation)
            for layer in self.layers:
                features = activated(layer(features), self.settings.activation)
            head = self.head(features)
        output, logits = head.float().contiguous().tensor_split([-len(STRENGTHS)], 1)
        output = F.pixel_shuffle(output, self.scale)
        strengths = torch.sigmoid(logits.mean((2, 3)) - 1) * self.limits
        return Proposal(
            features, output * linear_filter.UNIT if self.settings.policy == "guided" else output, strengths
        )

    def costs(self, proposal: Proposal, response: Tensor) -> Tensor:
        """How badly each action is rated at each pixel, from 0 up."""
        if self.settings.policy == "free":
            return proposal.output.amax(1, keepdim=True) - proposal.output
        multiple = actions.multiples(proposal.strengths, self.nudge)[:, :, None, None]
        red, green, blue = response.unbind(2)
        grey = actions.by_action((red + green).add_(blue))
        return grey.mul_(multiple / 3).sub_(proposal.output).abs_()

    def act(self, patches: State, response: Tensor, strengths: Tensor, chosen: Tensor) -> Tensor:
        """Applies the chosen actions, and returns what they added."""
        change = actions.changes(response, actions.multiples(strengths, self.nudge), chosen)
        actions.apply(patches.image, change)
        if self.net.sees_change:
            seen = F.pixel_unshuffle(F.avg_pool2d(change.mean(1, keepdim=True), self.scale // 2), 2) / 4
            patches.guide = patches.guide.clone()  # Training still needs what the worker saw.
            centre(patches.guide, seen.shape[-1])[:, linear_filter.GUIDE :] += seen
        return change

    def step(self, patches: State) -> tuple[Tensor, Tensor, Tensor]:
        """Takes the best-rated actions. Returns them, their strengths and what they added."""
        proposal, response = self.propose(patches), actions.responses(patches.image)
        if not proposal.output.sum().isfinite():
            raise FloatingPointError
        chosen = actions.cheapest(self.costs(proposal, response))
        return chosen, proposal.strengths, self.act(patches, response, proposal.strengths, chosen)

    def _windows(self, tiles: State, guide_context: int, image_context: int) -> tuple[Tensor, Tensor]:
        side = tiles.guide.shape[-1] - 2 * self.settings.depth
        guide = centre(tiles.guide, side + 2 * guide_context).permute(0, 2, 3, 1)
        image = centre(tiles.image, side * self.scale + 2 * image_context).permute(0, 2, 3, 1)
        image = windows(image, self.settings.patch + 2 * image_context, self.stride * self.scale)
        return windows(guide, self.patch + 2 * guide_context, self.stride), image.permute(0, 1, 2, 5, 3, 4)


# On the CPU, torch indexes element by element, while numpy copies whole rows.
def _taken(source: Tensor, places: Places) -> Tensor:
    if not source.is_cpu:
        return source[places]
    return torch.from_numpy(_bits(source)[tuple(axis.numpy() for axis in places)]).view(source.dtype)


def _put(target: Tensor, places: Places, values: Tensor) -> None:
    if target.is_cpu:
        _bits(target)[tuple(axis.numpy() for axis in places)] = _bits(values)
    else:
        target[places] = values


def _bits(tensor: Tensor) -> NDArray[Any]:
    """Numpy has no bfloat16."""
    return tensor.view(torch.int16 if tensor.itemsize == 2 else tensor.dtype).numpy()
