"""What STAR-RL decided about a batch of tiles, and how that is logged."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wsisr.geometry import Region
from wsisr.models.star_rl.settings import StarSettings
from wsisr.models.upscaler import Decisions, Placement
from wsisr.records import ACTIONS, STOPS, STRENGTHS, TileRecord, blank_record


class Patches(NamedTuple):
    """The patches that were worked, in spM's order. The last three have a value for each step."""

    tile: NDArray[np.intp]
    turn: NDArray[np.int64]
    """Patches of the same turn see none of each other's changes."""
    corner: NDArray[np.int64]
    """x and y in their tile, in output pixels."""
    probability: NDArray[np.float32]
    actions: NDArray[np.uint8]
    strengths: NDArray[np.float32]
    change: NDArray[np.float32]
    """What it adds to its tile's mean absolute change."""

    @classmethod
    def none(cls, settings: StarSettings) -> Patches:
        index, value = np.zeros(0, np.int64), np.zeros((0, settings.steps), np.float32)
        actions = np.zeros((*value.shape, settings.patch, settings.patch), np.uint8)
        strengths = np.zeros((*value.shape, len(STRENGTHS)), np.float32)
        return cls(index, index, np.zeros((0, 2), np.int64), value[:, 0], actions, strengths, value)


@dataclass(frozen=True)
class Episodes(Decisions):
    stop: Tensor
    """For each tile, an index into `STOPS`."""
    declined: Tensor
    """tpM's probability for the patch at which it stopped a tile."""
    worked: Tensor
    """Tile × candidate, in spM's order. Where this is true, the rest holds the fields of `Patches`."""
    turn: Tensor
    corner: Tensor
    probability: Tensor
    actions: Tensor
    strengths: Tensor
    change: Tensor

    @property
    def patches(self) -> Patches:
        chosen = self.worked.numpy().nonzero()
        return Patches(chosen[0], *(getattr(self, name).numpy()[chosen] for name in Patches._fields[1:]))

    def records(self, tiles: Sequence[Placement]) -> list[TileRecord]:
        patches, side = self.patches, self.actions.shape[-1]
        changes = _rounded(np.bincount(patches.tile, patches.change.sum(1), len(tiles)), 3)
        records: list[TileRecord] = []
        ends = zip(tiles, self.stop.tolist(), _rounded(self.declined.numpy(), 3), changes, strict=True)
        for tile, stop, declined, change in ends:
            records.append({**blank_record(tile.shown, STOPS[stop]), "patches": [], "change": change})
            if STOPS[stop] == "tpm":
                records[-1]["probability"] = declined
        places = patches.tile.tolist(), patches.corner.tolist(), _rounded(patches.probability, 3)
        rows = zip(*places, _counts(patches.actions), _rounded(patches.strengths, 4), strict=True)
        for index, (owner, (x, y), probability, counts, strengths) in enumerate(rows):
            whole, shown = tiles[owner]
            x, y, width, height = whole.x + x, whole.y + y, side, side
            if shown != whole:
                x, y, width, height = part = (patch := Region(x, y, side, side)).clipped(shown)
                if not part.area:
                    continue
                (counts,) = _counts(patches.actions[index][None, :, *part.within(patch)])
            records[owner]["patches"].append(
                {
                    "x": x,
                    "y": y,
                    "width": width,
                    "height": height,
                    "probability": probability,
                    "steps": [{"counts": a, "strengths": b} for a, b in zip(counts, strengths, strict=True)],
                }
            )
        return records


def _rounded(values: NDArray[Any], decimals: int) -> Any:
    return values.astype(np.float64).round(decimals).tolist()


def _counts(actions: NDArray[np.uint8]) -> list[list[list[int]]]:
    """Patch × step × action: how many pixels took it."""
    flat = torch.from_numpy(actions).flatten(2).long()
    counts = flat.new_zeros(*flat.shape[:2], len(ACTIONS))
    return counts.scatter_add_(2, flat, flat.new_ones(1).expand_as(flat)).tolist()
