"""What STAR-RL decided about a batch of tiles, and how that is logged."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from wsisr.geometry import Region
from wsisr.models.star_rl.settings import StarSettings
from wsisr.models.upscaler import Decisions, Placement
from wsisr.records import ACTIONS, STOPS, STRENGTHS, TileRecord, blank_record


class Patches(NamedTuple):
    """The patches that were worked, in spM's order. The last three have a value for each step."""

    tile: Tensor
    turn: Tensor
    """Patches of the same turn see none of each other's changes."""
    corner: Tensor
    """x and y in their tile, in output pixels."""
    probability: Tensor
    actions: Tensor
    strengths: Tensor
    change: Tensor
    """What it adds to its tile's mean absolute change."""

    @classmethod
    def none(cls, settings: StarSettings) -> Patches:
        index, value = torch.zeros(0, dtype=torch.long), torch.zeros(0, settings.steps, dtype=torch.float32)
        actions = torch.zeros(*value.shape, settings.patch, settings.patch, dtype=torch.uint8)
        strengths = value.new_zeros(*value.shape, len(STRENGTHS))
        return cls(index, index, index.new_zeros(0, 2), value[:, 0], actions, strengths, value)


@dataclass(frozen=True)
class Episodes(Decisions):
    stop: Tensor
    """For each tile, an index into `STOPS`."""
    declined: Tensor
    """tpM's probability for the patch at which it stopped a tile."""
    patches: Patches

    def records(self, tiles: Sequence[Placement]) -> list[TileRecord]:
        records: list[TileRecord] = []
        for tile, stop, declined in zip(tiles, self.stop.tolist(), self.declined.tolist(), strict=True):
            records.append({**blank_record(tile.shown, STOPS[stop]), "patches": [], "change": 0.0})
            if STOPS[stop] == "tpm":
                records[-1]["probability"] = round(declined, 3)
        patches, side = self.patches, self.patches.actions.shape[-1]
        strengths = patches.strengths.cpu().double().round(decimals=4)
        columns = patches.tile, patches.corner, patches.probability, _counts(patches.actions), strengths
        rows = zip(*(column.tolist() for column in (*columns, patches.change)), strict=True)
        for index, (owner, (x, y), probability, counts, by_step, changes) in enumerate(rows):
            tile, record = tiles[owner], records[owner]
            record["change"] += sum(changes)
            whole = Region(tile.whole.x + x, tile.whole.y + y, side, side)
            if not (shown := whole.clipped(tile.shown)).area:
                continue
            if shown != whole:
                counts = _counts(patches.actions[index][None, :, *shown.within(whole)])[0].tolist()
            record["patches"].append(
                {
                    "x": shown.x,
                    "y": shown.y,
                    "width": shown.width,
                    "height": shown.height,
                    "probability": round(probability, 3),
                    "steps": [{"counts": a, "strengths": b} for a, b in zip(counts, by_step, strict=True)],
                }
            )
        for record in records:
            record["change"] = round(record["change"], 3)
        return records


def _counts(actions: Tensor) -> Tensor:
    """Patch × step × action: how many pixels took it."""
    flat = actions.flatten(2).long()
    counts = torch.zeros(*flat.shape[:2], len(ACTIONS), dtype=torch.long, device=flat.device)
    return counts.scatter_add_(2, flat, flat.new_ones(1).expand_as(flat))
