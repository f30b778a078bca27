"""STAR-RL's inference (the paper's algorithm 2), for a batch of tiles at once."""

from typing import NamedTuple

import torch
from torch import Tensor

from wsisr.models.star_rl.agents import Agents, Places, State
from wsisr.models.star_rl.decisions import Episodes
from wsisr.models.tensors import centre, put
from wsisr.models.upscaler import Setup, Upscaler
from wsisr.records import STOPS, STRENGTHS

_TPM, _BUDGET, _DONE = map(STOPS.index, ("tpm", "budget", "done"))


class Goals(NamedTuple):
    """Tile × candidate, in spM's order."""

    worked: Tensor
    """Whether tpM, the budget and the slide's edge let it through."""
    row: Tensor
    column: Tensor
    probability: Tensor


class StarUpscaler(Upscaler):
    def __init__(self, agents: Agents, setup: Setup) -> None:
        super().__init__(agents.settings, setup)
        self.agents, self.settings, self.margin = agents, agents.settings, agents.margin
        self.budget = self.settings.budget if setup.effort.patches is None else setup.effort.patches
        self.stride = agents.stride * self.scale

    def restore(self, crops: Tensor, extents: Tensor) -> tuple[Tensor, Episodes]:
        state, outside = self.agents.begin(crops), self._outside(extents)
        stop = torch.full((len(crops),), _DONE, device=crops.device)
        declined = torch.zeros_like(stop, dtype=torch.float32)
        turns = []
        for turn in range(self.budget + 1):
            goals = self._choose(state, outside, turn, stop, declined)
            corner = torch.stack([goals.column, goals.row], 2) * self.stride
            numbered = torch.full_like(goals.row, turn)
            turns.append((goals.worked, numbered, corner, goals.probability, *self._work(state, goals)))
            # Patches of a grid do not overlap, so none changes another's rating: one turn settles all.
            if self.settings.positions == "grid" or (crops.is_cpu and not goals.worked.any()):
                break
        fields = turns[0] if len(turns) == 1 else (torch.cat(each, 1) for each in zip(*turns, strict=True))
        return centre(state.image, self.tile_output_px), Episodes(stop, declined, *fields)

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
        worked = ((reason >= 0).cumsum(1) == 0) & going[:, None]
        return Goals(worked, best // across, best % across, probability)

    def _work(self, state: State, goals: Goals) -> tuple[Tensor, Tensor, Tensor]:
        """The actions, strengths and change of each step, where a patch is worked."""
        worked, steps, side = goals.worked.flatten(), self.settings.steps, self.settings.patch
        actions = worked.new_empty(len(worked), steps, side, side, dtype=torch.uint8)
        strengths = goals.probability.new_empty(len(worked), steps, len(STRENGTHS))
        change = goals.probability.new_empty(len(worked), steps)
        if worked.is_cpu:
            parts, idle = worked.nonzero()[:, 0].split(3 * self.cpu_batch) if worked.any() else (), None
        else:  # A GPU is quicker to go through every patch than to tell which.
            parts, idle = (torch.arange(len(worked), device=worked.device),), ~worked
        everywhere = goals.row.flatten(), goals.column.flatten()
        places = [Places(part // goals.row.shape[1], *(axis[part] for axis in everywhere)) for part in parts]
        cut = [self.agents.cut(state, each) for each in places]  # All, before any is pasted back.
        for part, where, patches in zip(parts, places, cut, strict=True):
            for step in range(steps):
                chosen, used, added = self.agents.step(patches, idle)
                put(actions[:, step], (part,), chosen.to(torch.uint8))
                strengths[part, step], change[part, step] = used, added[:, :, ::4].abs().mean((1, 2, 3))
            self.agents.paste(state, where, patches)
        change *= (side / self.tile_output_px) ** 2
        shape = goals.worked.shape
        return actions.unflatten(0, shape), strengths.unflatten(0, shape), change.unflatten(0, shape)
