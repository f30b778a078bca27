"""The RCNN's inference in its one-input mode, behind tpM's gate."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from wsisr.models.conditions import condition
from wsisr.models.linear_filter import DIFFERENCES, UNIT, Filtered
from wsisr.models.managers import Managers
from wsisr.models.rcnn.settings import RcnnSettings
from wsisr.models.rcnn.stages import Stage, margin_of, run_stages
from wsisr.models.tensors import centre
from wsisr.models.upscaler import Decisions, Placement, Setup, Upscaler
from wsisr.records import TileRecord, blank_record


@dataclass(frozen=True)
class Gate(Decisions):
    """One value for each tile."""

    worked: Tensor
    probability: Tensor
    change: Tensor

    def records(self, tiles: Sequence[Placement]) -> list[TileRecord]:
        decided = torch.stack([self.worked, self.probability, self.change], 1).tolist()
        return [
            {
                **blank_record(tile.shown, "done" if worked else "tpm"),
                "probability": round(probability, 3),
                "change": round(change, 3),
            }
            for tile, (worked, probability, change) in zip(tiles, decided, strict=True)
        ]


class RcnnUpscaler(Upscaler):
    def __init__(self, settings: RcnnSettings, setup: Setup, stages: list[Stage], managers: Managers) -> None:
        super().__init__(settings, setup)
        self.stages, self.managers, self.margin = stages, managers, margin_of(settings, setup.scale)
        self.condition = condition(setup.degradation, setup.scale, setup.device)
        self.spare_dead = settings.measured

    def restore(self, crops: Tensor, extents: Tensor) -> tuple[Tensor, Gate]:
        tile, filtered = self.tile_input_px, self.stages[0].kernel.of_crops(crops, self.spare_dead)
        features = self.managers.survey(centre(filtered.details, tile), self.condition, tile, tile)
        probability = self.managers.probability(features).flatten()
        worth = probability >= self.setup.effort.threshold
        if not crops.is_cpu:  # A GPU is quicker to work every tile than to tell which.
            image, change = self._corrected(filtered, worth)
        elif worth.all():
            image, change = self._corrected(filtered)
        else:
            image = centre(
                filtered.enlarged([stage.kernel for stage in self.stages[1:]]), self.tile_output_px
            )
            change, chosen = torch.zeros_like(probability), worth.nonzero()[:, 0]
            if len(chosen):
                corrected, change[chosen] = self._corrected(filtered.part(chosen))
                for index, each in zip(chosen.tolist(), corrected, strict=True):
                    image[index] = each
        return image, Gate(worth, probability, change)

    def _corrected(self, filtered: Filtered, gate: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The tiles, and how much the network changed each."""
        changes = []
        for result in run_stages(self.stages, filtered, gate=gate):
            sample = result.correction[:, :, ::4].permute(0, 2, 3, 1).float().abs()
            changes.append(sample.flatten(1).mean(1) * (UNIT * sample.shape[3] / DIFFERENCES))
        return centre(result.image, self.tile_output_px), sum(changes[1:], changes[0])
