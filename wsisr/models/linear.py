"""The upscalers that treat a tile as a whole: bicubic, the linear filter and the RCNN."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn

from wsisr.models import linear_filter
from wsisr.models.integers import IntegerStack
from wsisr.models.rcnn.network import Rcnn, StageResult, run_stages
from wsisr.models.settings import Settings
from wsisr.models.tensors import centre, to_float, to_pixels
from wsisr.upscaled.tiler import Setup, Tile, Upscaler


class Plain(nn.Module):
    """A model with no network."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.settings = settings
        self.linear = linear_filter.LinearFilter()


class BicubicUpscaler(Upscaler):
    def __init__(self, net: Plain, setup: Setup) -> None:
        super().__init__(setup, net.settings.tile)

    def restore(self, crops: Tensor, tiles: Sequence[Tile]) -> Tensor:
        for tile in tiles:
            tile.record["stop"] = "done"
        return self.interpolate(crops)


class LinearUpscaler(Upscaler):
    def __init__(self, net: Plain, setup: Setup) -> None:
        super().__init__(setup, net.settings.tile)
        self.margin = linear_filter.cascade_margin(linear_filter.REACH, setup.scale)
        self.kernels = net.linear.kernels(setup.scale, setup.degradation, setup.dtype)

    def restore(self, crops: Tensor, tiles: Sequence[Tile]) -> Tensor:
        for tile in tiles:
            tile.record["stop"] = "done"
        image = to_float(crops)
        image = linear_filter.enlarged(image, linear_filter.guide_of(image, self.kernels[0]), self.kernels)
        return to_pixels(centre(image, self.tile * self.scale))


class RcnnUpscaler(Upscaler):
    def __init__(self, net: Rcnn, setup: Setup) -> None:
        super().__init__(setup, net.settings.tile)
        self.net, self.margin = net, net.margin(setup.scale)
        self.stages = net.stages(setup.scale, setup.degradation, setup.dtype)
        self.told = setup.told()
        # Later stages add their connections before each activation, which the integer kernels cannot do.
        self.integers = None
        if setup.integers and len(self.stages) == 1:
            (exact,) = net.stages(setup.scale, setup.degradation, torch.float32)
            self.integers = IntegerStack(exact.layers, exact.head)

    def _corrected(self, image: Tensor, guide: Tensor) -> Iterator[StageResult]:
        if self.integers is None:
            yield from run_stages(self.stages, [image], guide)
        else:
            correction = self.integers(guide)
            yield StageResult(linear_filter.doubled(image, guide, correction), correction)

    def restore(self, crops: Tensor, tiles: Sequence[Tile]) -> Tensor:
        side = self.tile * self.scale
        image = to_float(crops)
        guide = linear_filter.guide_of(image, self.stages[0].kernel)
        features = self.net.managers.survey(centre(guide, self.tile), self.told, self.tile, self.tile)
        probability = self.net.managers.worth(features).flatten().sigmoid()
        worth = probability >= self.setup.effort.threshold
        change = torch.zeros_like(probability)
        pixels = crops.new_empty(len(crops), side, side, 3)
        for worked in worth.unique().tolist():
            # Indexing copies, so the usual batch, whose tiles all go the same way, is taken whole.
            part = slice(None) if bool((worth == worked).all()) else worth == worked
            if worked:
                for result in self._corrected(image[part], guide[part]):
                    sample = result.correction[:, :, ::4].permute(0, 2, 3, 1).float().abs().flatten(1)
                    change[part] += sample.mean(1) * (
                        linear_filter.UNIT * linear_filter.GUIDE / linear_filter.DETAIL
                    )
                enlarged = result.image
            else:
                enlarged = linear_filter.enlarged(
                    image[part], guide[part], [stage.kernel for stage in self.stages]
                )
            pixels[part] = to_pixels(centre(enlarged, side))
        for tile, go, chance, moved in zip(
            tiles, *(x.tolist() for x in (worth, probability, change)), strict=True
        ):
            tile.record.update({"stop": "done" if go else "tpm", "probability": round(chance, 3)})
            tile.record["change"] = round(moved, 3)
        return pixels
