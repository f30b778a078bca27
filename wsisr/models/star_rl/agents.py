"""The moves of STAR-RL that inference and training share."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from wsisr.models import linear_filter
from wsisr.models.integers import IntegerStack
from wsisr.models.layers import Layer, activated, clamp_details
from wsisr.models.managers import Managers
from wsisr.models.star_rl import actions
from wsisr.models.star_rl.settings import StarSettings
from wsisr.models.tensors import by_rows, centre, windows
from wsisr.records import STRENGTHS

CHANGE = 4
"""Channels that show the networks the change so far."""


@dataclass
class State:
    """Square tiles or patches, each with its context."""

    details: Tensor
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


class Weights(NamedTuple):
    """With a condition folded into them."""

    condition: Tensor
    kernels: list[Tensor]
    layers: list[Layer]
    head: Layer


def margin_of(settings: StarSettings, scale: int) -> int:
    start = linear_filter.cascade_margin(linear_filter.REACH, scale, actions.REACH)
    return max(start, linear_filter.REACH + settings.depth)


class Agents:
    """The worker and its managers, set up for one scale and kind of input."""

    def __init__(
        self, settings: StarSettings, scale: int, weights: Weights, managers: Managers, integers: bool
    ) -> None:
        self.settings, self.scale, self.managers = settings, scale, managers
        self.condition, self.kernels, self.layers, self.head = weights
        self.integers = IntegerStack(self.layers, self.head) if integers else None
        self.margin = margin_of(settings, scale)
        self.limits = self.condition.new_tensor(actions.LIMITS)
        self.nudge = settings.nudge * linear_filter.stage_count(scale)
        self.patch = settings.patch // scale
        self.stride = self.patch if settings.positions == "grid" else 1

    def begin(self, crops: Tensor) -> State:
        """The linear start of 8-bit crops that have the network's margin."""
        side = crops.shape[1] - 2 * self.margin
        image, details = linear_filter.first_details(crops, self.kernels[0], self.settings.measured)
        start = linear_filter.enlarged(image, details, self.kernels)
        start = centre(start, side * self.scale + 2 * actions.REACH).contiguous().clamp_(0, 255)
        details = centre(details, side + 2 * self.settings.depth)
        return State(F.pad(details, (0, 0, 0, 0, 0, CHANGE)) if self.settings.sees_change else details, start)

    def survey(self, tiles: State) -> Tensor:
        """The managers' features at each position of a patch."""
        details = centre(tiles.details, tiles.details.shape[-1] - 2 * self.settings.depth)
        return self.managers.survey(details, self.condition, self.patch, self.stride)

    def goals(self, features: Tensor) -> Tensor:
        """spM's goal map."""
        rating = self.managers.rating(features)
        if self.settings.positions == "grid":
            return rating
        # The paper pools along each axis and takes the outer product; these are its logits.
        return rating.mean(1, keepdim=True) + rating.mean(2, keepdim=True)

    def cut(self, tiles: State, places: Places) -> State:
        details, image = self._windows(tiles, self.settings.depth, actions.REACH)
        return State(_taken(details, places).permute(0, 3, 1, 2), _taken(image, places))

    def paste(self, tiles: State, places: Places, patches: State) -> None:
        details, image = self._windows(tiles, 0, 0)
        _put(image, places, centre(patches.image, self.settings.patch))
        if self.settings.sees_change:
            _put(details, places, centre(patches.details, self.patch).permute(0, 2, 3, 1))

    def propose(self, patches: State) -> Proposal:
        if self.integers:
            features, head = None, self.integers(patches.details)
        else:
            features = clamp_details(patches.details, self.settings.activation)
            for layer in self.layers:
                features = activated(layer(features), self.settings.activation)
            head = self.head(features)
        output, logits = head.float().contiguous().tensor_split([-len(STRENGTHS)], 1)
        output = F.pixel_shuffle(output, self.scale)
        strengths = by_rows(torch.sigmoid, logits.mean((2, 3)) - 1) * self.limits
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
        if self.settings.sees_change:
            seen = F.pixel_unshuffle(F.avg_pool2d(change.mean(1, keepdim=True), self.scale // 2), 2) / 4
            patches.details = patches.details.clone()  # Training still needs what the worker saw.
            centre(patches.details, seen.shape[-1])[:, linear_filter.CHANNELS :] += seen
        return change

    def step(self, patches: State) -> tuple[Tensor, Tensor, Tensor]:
        """Takes the best-rated actions. Returns them, their strengths and what they added."""
        proposal, response = self.propose(patches), actions.responses(patches.image)
        if not proposal.output.sum().isfinite():
            raise FloatingPointError
        chosen = actions.cheapest(self.costs(proposal, response))
        return chosen, proposal.strengths, self.act(patches, response, proposal.strengths, chosen)

    def _windows(self, tiles: State, details_context: int, image_context: int) -> tuple[Tensor, Tensor]:
        side = tiles.details.shape[-1] - 2 * self.settings.depth
        details = centre(tiles.details, side + 2 * details_context).permute(0, 2, 3, 1)
        image = centre(tiles.image, side * self.scale + 2 * image_context).permute(0, 2, 3, 1)
        image = windows(image, self.settings.patch + 2 * image_context, self.stride * self.scale)
        return windows(details, self.patch + 2 * details_context, self.stride), image.permute(
            0, 1, 2, 5, 3, 4
        )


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
