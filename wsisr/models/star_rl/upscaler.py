"""STAR-RL's inference (the paper's algorithm 2), for a batch of tiles at once."""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

import torch
from torch import Tensor

from wsisr.geometry import Size
from wsisr.models.star_rl.agents import Agents, Places, State
from wsisr.models.star_rl.decisions import Episodes, Patches
from wsisr.models.tensors import centre, to_pixels
from wsisr.models.upscaler import Setup, Upscaler
from wsisr.records import STOPS, STRENGTHS

CPU_PATCHES = 8
"""Patches worked at a time, which stay in the cache."""

_TPM, _BUDGET, _DONE = map(STOPS.index, ("tpm", "budget", "done"))


class Goals(NamedTuple):
    """The patches that spM chose and tpM let through."""

    places: Places
    probability: Tensor


class StarUpscaler(Upscaler):
    def __init__(self, agents: Agents, setup: Setup) -> None:
        super().__init__(agents.settings, setup)
        self.agents, self.settings = agents, agents.settings
        self.margin, self.in_integers = agents.margin, agents.integers is not None
        self.budget = self.settings.budget if setup.effort.patches is None else setup.effort.patches
        self.stride = agents.stride * self.scale
        self.patch_batch = CPU_PATCHES if setup.device.type == "cpu" else 1 << 20

    def restore(self, crops: Tensor, extents: Sequence[Size]) -> tuple[Tensor, Episodes]:
        state = self.agents.begin(crops)
        outside = self._outside(torch.tensor(extents, device=crops.device))
        stop = torch.full((len(crops),), _DONE, device=crops.device)
        declined = torch.zeros_like(stop, dtype=torch.float32)
        worked = []
        for turn in count():
            goals = self._choose(state, outside, turn, stop, declined)
            worked.append(self._work(state, goals, turn))
            # Patches of a grid do not overlap, so none changes another's rating: one turn settles all.
            if self.settings.positions == "grid" or not len(goals.probability):
                break
        patches = worked[0] if len(worked) == 1 else Patches(*map(torch.cat, zip(*worked, strict=True)))
        return to_pixels(centre(state.image, self.tile_output_px)), Episodes(stop, declined, patches)

    def _outside(self, extents: Tensor) -> Tensor:
        """Tile × row × column: the positions at which a patch would begin beyond the slide's edge."""
        last = self.tile_output_px - self.settings.patch
        starts = torch.arange(0, last + 1, self.stride, device=extents.device)
        beyond = starts >= extents[:, :, None]
        return beyond[:, 0, None, :] | beyond[:, 1, :, None]

    def _choose(self, state: State, outside: Tensor, turn: int, stop: Tensor, declined: Tensor) -> Goals:
        """The next patches of the episodes that go on. Those that end are noted in `stop` and `declined`."""
        features, across = self.agents.survey(state), outside.shape[2]
        ratings = self.agents.goals(features).masked_fill(outside, -torch.inf).flatten(1)
        best = ratings.topk(across**2 if self.settings.positions == "grid" else 1).indices
        rated = features.flatten(1, 2).take_along_dim(best[..., None], 1)
        probability = self.agents.managers.probability(rated)
        # Each candidate in spM's order would end its episode for one reason, or else go ahead.
        reason = torch.where(probability < self.setup.effort.threshold, _TPM, -1)
        reason[:, max(0, self.budget - turn) :] = _BUDGET
        reason.masked_fill_(outside.flatten(1).gather(1, best), _DONE)
        going = stop == _DONE
        ends, first = (reason >= 0).max(1, keepdim=True)
        ends = ends[:, 0] & going
        stop.copy_(torch.where(ends, reason.gather(1, first)[:, 0], stop))
        declined.copy_(torch.where(ends, probability.gather(1, first)[:, 0], declined))
        chosen = (((reason >= 0).cumsum(1) == 0) & going[:, None]).nonzero(as_tuple=True)
        position = best[chosen]
        return Goals(Places(chosen[0], position // across, position % across), probability[chosen])

    def _work(self, state: State, goals: Goals, turn: int) -> Patches:
        places, steps, side = goals.places, self.settings.steps, self.settings.patch
        total = len(goals.probability)
        actions = goals.probability.new_empty(total, steps, side, side, dtype=torch.uint8)
        strengths = goals.probability.new_empty(total, steps, len(STRENGTHS))
        change = goals.probability.new_empty(total, steps)
        for part, patches in self._batches(state, places):
            for step in range(steps):
                actions[part, step], strengths[part, step], added = self.agents.step(patches)
                change[part, step] = added[:, :, ::4].abs().mean((1, 2, 3))
            self.agents.paste(state, Places(*(axis[part] for axis in places)), patches)
        corner = torch.stack([places.column, places.row], 1) * self.stride
        change *= (side / self.tile_output_px) ** 2
        turns = torch.full_like(places.tile, turn)
        return Patches(places.tile, turns, corner, goals.probability, actions, strengths, change)

    def _batches(self, state: State, places: Places) -> Iterator[tuple[slice, State]]:
        """All are cut before any is pasted back."""
        if len(places.tile):
            patches = self.agents.cut(state, places)
            for first in range(0, len(places.tile), self.patch_batch):
                part = slice(first, first + self.patch_batch)
                yield part, State(patches.details[part], patches.image[part])
