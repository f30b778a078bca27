"""The RCNN's inference in its one-input mode, behind tpM's gate."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from wsisr.geometry import Size
from wsisr.models.conditions import condition
from wsisr.models.integers import IntegerStack
from wsisr.models.linear_filter import CHANNELS, DIFFERENCES, UNIT, doubled, enlarged, first_details
from wsisr.models.managers import Managers
from wsisr.models.rcnn.settings import RcnnSettings
from wsisr.models.rcnn.stages import Stage, StageResult, margin_of, run_stages
from wsisr.models.tensors import centre, to_pixels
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
    def __init__(
        self,
        settings: RcnnSettings,
        setup: Setup,
        stages: list[Stage],
        managers: Managers,
        integers: IntegerStack | None,
    ) -> None:
        super().__init__(settings, setup)
        self.stages, self.managers, self.integers = stages, managers, integers
        self.margin, self.in_integers = margin_of(settings, setup.scale), integers is not None
        self.condition = condition(setup.degradation, setup.scale, setup.device)
        self.spare_dead = settings.measured

    def restore(self, crops: Tensor, extents: Sequence[Size]) -> tuple[Tensor, Gate]:
        tile, side = self.tile_input_px, self.tile_output_px
        image, details = first_details(crops, self.stages[0].kernel, self.spare_dead)
        features = self.managers.survey(centre(details, tile), self.condition, tile, tile)
        probability = self.managers.probability(features).flatten()
        worth = probability >= self.setup.effort.threshold
        change = torch.zeros_like(probability)
        pixels = crops.new_empty(len(crops), side, side, 3)
        for worked in (ways := worth.unique().tolist()):
            # Indexing copies, so the usual batch, whose tiles all go the same way, is taken whole.
            part = slice(None) if len(ways) == 1 else worth == worked
            if worked:
                for result in self._corrected(image[part], details[part]):
                    sample = result.correction[:, :, ::4].permute(0, 2, 3, 1).float().abs().flatten(1)
                    change[part] += sample.mean(1) * (UNIT * CHANNELS / DIFFERENCES)
                restored = result.image
            else:
                restored = enlarged(image[part], details[part], [stage.kernel for stage in self.stages])
            pixels[part] = to_pixels(centre(restored, side))
        return pixels, Gate(worth, probability, change)

    def _corrected(self, image: Tensor, details: Tensor) -> Iterator[StageResult]:
        if self.integers is None:
            yield from run_stages(self.stages, [image], details)
        else:
            correction = self.integers(details)
            yield StageResult(doubled(image, details, correction), correction)
