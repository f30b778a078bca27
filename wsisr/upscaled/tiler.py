"""Runs an upscaler over an image: cuts it into tiles with their context, and spares it the glass."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wsisr.errors import ModelError
from wsisr.geometry import Region, Size
from wsisr.models.devices import CPU, working_on
from wsisr.models.tensors import centre, windows
from wsisr.models.upscaler import Decisions, Placement, Upscaler
from wsisr.records import Pixels, TileRecord, blank_record
from wsisr.slides.regions import mirrored_crop
from wsisr.upscaled.batches import Batches, CpuBatches, Restored
from wsisr.upscaled.glass import is_glass
from wsisr.upscaled.gpu_batches import GpuBatches

_NOT_FINITE = "the model's weights give results that are not finite"


class Decided(NamedTuple):
    """A batch: the indices of its tiles, and what was decided about them."""

    tiles: Sequence[int]
    decisions: Decisions


@dataclass(frozen=True)
class Glass(Decisions):
    has_actions: bool

    def records(self, tiles: Sequence[Placement]) -> list[TileRecord]:
        records = [blank_record(tile.shown, "glass") for tile in tiles]
        for record in records if self.has_actions else ():
            record["patches"] = []
        return records


@dataclass(frozen=True)
class Enlarged:
    """A rectangle of whole tiles. Regions are in the output's pixels."""

    area: Region
    canvas: Pixels
    tiles: Sequence[Region]
    batches: Sequence[Decided]
    bounds: Region
    """Of the whole output."""

    def pixels(self, region: Region) -> Pixels:
        return self.canvas[region.within(self.area)]

    def records(self, region: Region) -> list[TileRecord]:
        """Of the tiles that begin in a region, row by row."""
        records: dict[int, TileRecord] = {}
        for indices, decisions in self.batches:
            tiles = [Placement(self.tiles[i], self.tiles[i].clipped(self.bounds)) for i in indices]
            records |= zip(indices, decisions.records(tiles), strict=True)
        ordered = (records[index] for index in range(len(self.tiles)))
        return [record for record in ordered if region.contains(Region(record["x"], record["y"], 1, 1))]


class Tiler:
    """Any number of threads may use it at once."""

    def __init__(
        self,
        upscaler: Upscaler,
        in_float32: Callable[[], Upscaler],
        for_glass: Upscaler,
        has_actions: bool,
        notices: tuple[str, ...],
    ) -> None:
        """`in_float32` gives the upscaler that redoes a tile when reduced precision overflows."""
        self.upscaler, self.notices, self._glass = upscaler, notices, Glass(has_actions)
        self.batches, self._for_glass = _batches(upscaler), _batches(for_glass)
        self._in_float32 = cache(lambda: _batches(in_float32()))

    def upscale(self, image: Pixels) -> tuple[Pixels, list[TileRecord]]:
        """A whole image, and the lines of its action log."""
        bounds = Region(0, 0, image.shape[1], image.shape[0])
        enlarged = self.enlarge(mirrored_crop(image, self.context(bounds)), bounds, bounds, bounds.size)
        return enlarged.pixels(enlarged.bounds), enlarged.records(enlarged.bounds)

    def context(self, part: Region) -> Region:
        """The input pixels that a part of the input depends on. They may reach outside it."""
        return part.aligned(self.upscaler.tile_input_px).grown(self.upscaler.margin)

    def enlarge(self, context: Pixels, part: Region, window: Region, size: Size) -> Enlarged:
        """The tiles that touch a `part` of an input of this `size`, of which the output shows `window`."""
        upscaler = self.upscaler

        def in_output(region: Region) -> Region:
            return region.moved(-window.x, -window.y).scaled(upscaler.scale)

        step, side = upscaler.tile_input_px, upscaler.tile_output_px
        area = part.aligned(step)
        shown, on_slide = in_output(area), in_output(Region.of(size))
        canvas, across = np.empty((shown.height, shown.width, 3), np.uint8), area.width // step
        cells = canvas.reshape(-1, side, across, side, 3).swapaxes(1, 2)
        corners = np.indices(cells.shape[:2])[::-1].reshape(2, -1).T * side + shown[:2]
        extents = torch.from_numpy(np.minimum((on_slide.right, on_slide.bottom) - corners, side))
        pixels = torch.from_numpy(np.require(context, requirements="W"))
        crops = windows(pixels[None], step + 2 * upscaler.margin, step)[0].flatten(0, 1).contiguous()
        batches = []
        for restored, batch in self._worked(crops, extents):
            cells[np.divmod(batch.tiles, across)] = restored.numpy()
            batches.append(batch)
        tiles = [Region(x, y, side, side) for x, y in corners.tolist()]
        return Enlarged(shown, canvas, tiles, batches, in_output(window))

    def _worked(self, crops: Tensor, extents: Tensor) -> Iterator[tuple[Tensor, Decided]]:
        """A tile that overflows comes a second time. No other may change, or its neighbours would matter."""
        glass = is_glass(crops).numpy()
        for tiles, restored in _restored(self._for_glass, crops, extents, np.flatnonzero(glass).tolist()):
            if not restored.finite.all():
                raise ModelError(_NOT_FINITE)
            yield restored.pixels, Decided(tiles, self._glass)
        overflowed: list[int] = []
        for tiles, restored in _restored(self.batches, crops, extents, np.flatnonzero(~glass).tolist()):
            overflowed += [
                tile for tile, fine in zip(tiles, restored.finite.tolist(), strict=True) if not fine
            ]
            yield restored.pixels, Decided(tiles, restored.decisions)
        for tiles, restored in (
            _restored(self._in_float32(), crops, extents, overflowed) if overflowed else ()
        ):
            if not restored.finite.all():
                raise ModelError(_NOT_FINITE)
            yield restored.pixels, Decided(tiles, restored.decisions)


def _batches(upscaler: Upscaler) -> Batches:
    with working_on(device := upscaler.setup.device):
        return CpuBatches(upscaler) if device == CPU else GpuBatches(upscaler)


def _restored(
    batches: Batches, crops: Tensor, extents: Tensor, tiles: list[int]
) -> Iterator[tuple[list[int], Restored]]:
    # Glass was cut with the model's margin, and its own upscaler needs less.
    side = batches.upscaler.tile_input_px + 2 * batches.upscaler.margin
    crops = centre(crops.permute(0, 3, 1, 2), side).permute(0, 2, 3, 1)
    if len(tiles) < len(crops):
        chosen = torch.tensor(tiles, dtype=torch.long)
        crops, extents = crops.index_select(0, chosen), extents[chosen]
    for restored in batches.restore(crops, extents):
        yield tiles[: len(restored.pixels)], restored
        tiles = tiles[len(restored.pixels) :]
