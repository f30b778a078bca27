"""The moves of STAR-RL that inference and training share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from wsisr.models import linear_filter
from wsisr.models.layers import Conv, clamp_details
from wsisr.models.linear_filter import Kernel
from wsisr.models.managers import Managers
from wsisr.models.star_rl import actions
from wsisr.models.star_rl.settings import StarSettings
from wsisr.models.tensors import by_rows, centre, put, shuffled, taken, to_pixels, windows
from wsisr.records import ACTIONS, STRENGTHS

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
    features: Tensor
    """The trunk's, for a critic in training."""
    output: Tensor
    """Per pixel: the predicted correction in grey levels, or a score for each action."""
    strengths: Tensor


class Weights(NamedTuple):
    """With a condition folded into them."""

    condition: Tensor
    kernels: list[Kernel]
    layers: Sequence[Conv]
    head: Conv


def margin_of(settings: StarSettings, scale: int) -> int:
    start = linear_filter.cascade_margin(linear_filter.REACH, scale, actions.REACH)
    return max(start, linear_filter.REACH + settings.depth)


class Agents:
    """The worker and its managers, set up for one scale and kind of input."""

    def __init__(self, settings: StarSettings, scale: int, weights: Weights, managers: Managers) -> None:
        self.settings, self.scale, self.managers = settings, scale, managers
        self.condition, self.kernels, self.layers, self.head = weights
        self.margin = margin_of(settings, scale)
        self.limits = torch.tensor(actions.LIMITS, dtype=torch.float32, device=self.condition.device)
        self.nudge = settings.nudge * linear_filter.stage_count(scale)
        self.patch = settings.patch // scale
        self.stride = self.patch if settings.positions == "grid" else 1

    def begin(self, crops: Tensor) -> State:
        """The linear start of 8-bit crops that have the network's margin."""
        side = crops.shape[1] - 2 * self.margin
        filtered = self.kernels[0].of_crops(crops, self.settings.measured)
        details = centre(filtered.details, side + 2 * self.settings.depth)
        start = centre(filtered.enlarged(self.kernels[1:]), side * self.scale + 2 * actions.REACH)
        if start.is_floating_point():
            start.clamp_(0, 255)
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
        planes = torch.stack(taken(image, places).unbind(3), 1).float()
        return State(taken(details, places).permute(0, 3, 1, 2), planes)

    def paste(self, tiles: State, places: Places, patches: State) -> None:
        details, image = self._windows(tiles, 0, 0)
        worked = centre(patches.image, self.settings.patch)
        put(image, places, worked.permute(0, 2, 3, 1) if image.is_floating_point() else to_pixels(worked))
        if self.settings.sees_change:
            put(details, places, centre(patches.details, self.patch).permute(0, 2, 3, 1))

    def propose(self, patches: State) -> Proposal:
        features = clamp_details(patches.details, self.settings.activation)
        for layer in self.layers:
            features = layer(features)
        head = self.head(features).float().permute(0, 2, 3, 1)
        output = shuffled(head[..., : -len(STRENGTHS)], self.scale)
        logits = head.mean(1)[..., -len(STRENGTHS) :].mT.contiguous().mean(2)
        strengths = by_rows(torch.sigmoid, logits - 1) * self.limits
        return Proposal(
            features, output * linear_filter.UNIT if self.settings.policy == "guided" else output, strengths
        )

    def costs(self, proposal: Proposal, response: Tensor, signed: bool = False) -> Tensor:
        """How badly each action is rated at each pixel, from 0 up. It is quicker if it may be `signed`."""
        if self.settings.policy == "free":
            return proposal.output.amax(1, keepdim=True) - proposal.output
        multiple = actions.multiples(proposal.strengths, self.nudge)[:, :, None, None]
        red, green, blue = response.unbind(2)
        miss = torch.addcmul(proposal.output, actions.by_action((red + green).add_(blue)), multiple / -3)
        return miss if signed else miss.abs()

    def act(self, patches: State, response: Tensor, strengths: Tensor, chosen: Tensor) -> Tensor:
        """Applies the chosen actions, and returns what they added."""
        change = actions.changes(response, actions.multiples(strengths, self.nudge), chosen)
        actions.apply(patches.image, change)
        if self.settings.sees_change:
            seen = F.pixel_unshuffle(F.avg_pool2d(change.mean(1, keepdim=True), self.scale // 2), 2) / 4
            patches.details = patches.details.clone()  # Training still needs what the worker saw.
            centre(patches.details, seen.shape[-1])[:, linear_filter.CHANNELS :] += seen
        return change

    def step(self, patches: State, idle: Tensor | None = None) -> tuple[Tensor, Tensor, Tensor]:
        """Takes the best-rated actions, none in `idle` patches. Returns them, their strengths and change."""
        proposal, response = self.propose(patches), actions.responses(patches.image)
        # An overflow makes the strengths, and so the image, NaN.
        strengths = proposal.strengths + 0 * proposal.output.flatten(1).sum(1, keepdim=True)
        chosen = actions.cheapest(self.costs(proposal, response, signed=True))
        if idle is not None:
            chosen.masked_fill_(idle[:, None, None], ACTIONS.index("nothing"))
        return chosen, strengths, self.act(patches, response, strengths, chosen)

    def _windows(self, tiles: State, details_context: int, image_context: int) -> tuple[Tensor, Tensor]:
        side = tiles.details.shape[-1] - 2 * self.settings.depth
        details = centre(tiles.details, side + 2 * details_context).permute(0, 2, 3, 1)
        image = centre(tiles.image, side * self.scale + 2 * image_context).permute(0, 2, 3, 1)
        image = windows(image, self.settings.patch + 2 * image_context, self.stride * self.scale)
        return windows(details, self.patch + 2 * details_context, self.stride), image
