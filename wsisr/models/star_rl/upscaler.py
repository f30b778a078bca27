"""STAR-RL's inference (the paper's algorithm 2), for a batch of tiles at once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from wsisr.geometry import Region
from wsisr.models.star_rl.network import Agents, Places, StarRl, State
from wsisr.models.tensors import centre, to_float, to_pixels
from wsisr.records import ACTIONS, PatchRecord, StepRecord, TileRecord
from wsisr.upscaled.tiler import Setup, Tile, Upscaler


class Goal(NamedTuple):
    """A patch that spM chose and tpM let through."""

    tile: int
    row: int
    column: int
    probability: float


class Move(NamedTuple):
    """One step of the worker on a batch of patches."""

    turn: int
    """Patches of the same turn see none of each other's changes."""
    regions: list[Region]
    """In their tiles."""
    actions: Tensor
    strengths: Tensor


class StarUpscaler(Upscaler):
    observer: Callable[[Move], None] | None = None

    def __init__(self, net: StarRl, setup: Setup) -> None:
        super().__init__(setup, net.settings.tile)
        self.agents = Agents(net, setup.scale, setup.degradation, setup.dtype, setup.integers)
        self.margin, self.settings = net.margin(setup.scale), net.settings
        self.budget = net.settings.budget if setup.effort.patches is None else setup.effort.patches
        self.stride = self.agents.stride * self.scale
        self.patch_batch = 8 if setup.device.type == "cpu" else 1 << 20

    def blank_record(self, place: Region) -> TileRecord:
        return {**super().blank_record(place), "patches": []}

    def restore(self, crops: Tensor, tiles: Sequence[Tile]) -> Tensor:
        state = self.agents.begin(to_float(crops))
        for tile in tiles:
            tile.record.update({"change": 0.0, "patches": []})
        active, turn = list(range(len(tiles))), 0
        while active:
            goals, active = self._choose(state, tiles, active, turn)
            if goals:
                places = Places(*torch.tensor([goal[:3] for goal in goals], device=crops.device).T)
                patches = self.agents.cut(state, places)
                for first in range(0, len(goals), self.patch_batch):
                    part = slice(first, first + self.patch_batch)
                    batch = State(patches.guide[part], patches.image[part])
                    self._work(batch, goals[part], tiles, turn)
                    self.agents.paste(state, Places(*(axis[part] for axis in places)), batch)
            turn += 1
        for tile in tiles:
            tile.record["change"] = round(tile.record["change"], 3)
        return to_pixels(centre(state.image, self.settings.tile))

    def _choose(
        self, state: State, tiles: Sequence[Tile], active: list[int], turn: int
    ) -> tuple[list[Goal], list[int]]:
        """The next patches, and the episodes that go on after them.

        Patches of a grid do not overlap, so working one changes no other's rating: one turn settles them all.
        """
        on_grid = self.settings.positions == "grid"
        features = self.agents.survey(state)
        ratings = self.agents.goals(features)
        across = ratings.shape[2]
        starts = torch.arange(across, device=ratings.device) * self.stride
        extent = starts.new_tensor([tile.on_slide.size for tile in tiles])[:, :, None, None]
        outside = (starts >= extent[:, 0]) | (starts[:, None] >= extent[:, 1])
        best = ratings.masked_fill(outside, -torch.inf).flatten(1).topk(across**2 if on_grid else 1).indices
        chances = self.agents.net.managers.worth(features).flatten(1).gather(1, best).sigmoid().tolist()
        ranked, usable = best.tolist(), (~outside).sum((1, 2)).tolist()
        goals, going = [], []
        for index in active:
            record = tiles[index].record
            candidates = zip(ranked[index][: usable[index]], chances[index], strict=False)
            for count, (position, chance) in enumerate(candidates, turn):
                if count >= self.budget:
                    record["stop"] = "budget"
                    break
                if chance < self.setup.effort.threshold:
                    record.update({"stop": "tpm", "probability": round(chance, 3)})
                    break
                goals.append(Goal(index, position // across, position % across, chance))
            else:
                record["stop"] = "done"
                if not on_grid:
                    going.append(index)
        return goals, going

    def _work(self, patches: State, goals: list[Goal], tiles: Sequence[Tile], turn: int) -> None:
        side = self.settings.patch
        regions = [Region(goal.column * self.stride, goal.row * self.stride, side, side) for goal in goals]
        wholes = [
            region.moved(*tiles[goal.tile].cell[:2]) for region, goal in zip(regions, goals, strict=True)
        ]
        shown = [whole.clipped(tiles[goal.tile].shown) for whole, goal in zip(wholes, goals, strict=True)]
        steps: list[list[StepRecord]] = [[] for _ in goals]
        for _ in range(self.settings.steps):
            chosen, strengths, change = self.agents.step(patches)
            if self.observer:
                self.observer(Move(turn, regions, chosen, strengths))
            moved = (change[:, :, ::4].abs().mean((1, 2, 3)) * (side / self.settings.tile) ** 2).tolist()
            rounded = strengths.double().round(decimals=4).tolist()
            for index, counts in enumerate(_count(chosen, wholes, shown)):
                steps[index].append({"counts": counts, "strengths": rounded[index]})
                tiles[goals[index].tile].record["change"] += moved[index]
        for goal, place, taken in zip(goals, shown, steps, strict=True):
            tile = tiles[goal.tile]
            if place.area:
                patch: PatchRecord = {
                    "x": place.x - tile.shown.x + tile.record["x"],
                    "y": place.y - tile.shown.y + tile.record["y"],
                    "width": place.width,
                    "height": place.height,
                    "probability": round(goal.probability, 3),
                    "steps": taken,
                }
                tile.record["patches"].append(patch)


def _count(chosen: Tensor, wholes: list[Region], shown: list[Region]) -> list[list[int]]:
    """How many of each patch's pixels in the output took each action."""
    flat = chosen.flatten(1)
    counts = flat.new_zeros(len(flat), len(ACTIONS)).scatter_add_(1, flat, flat.new_ones(1).expand_as(flat))
    for index, (whole, part) in enumerate(zip(wholes, shown, strict=True)):
        if part.area and part != whole:
            counts[index] = chosen[index][part.within(whole)].flatten().bincount(minlength=len(ACTIONS))
    return counts.tolist()
