"""Runs an upscaler over an image: cuts it into tiles with their context, and spares it the glass."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from wsisr.errors import ModelError
from wsisr.geometry import Region, Size
from wsisr.models.bicubic import interpolated
from wsisr.models.devices import STREAMS, download, free_memory, own_stream, upload
from wsisr.models.tensors import windows
from wsisr.models.upscaler import Decisions, Placement, Upscaler
from wsisr.records import Pixels, TileRecord, blank_record
from wsisr.slides.regions import mirrored_crop
from wsisr.upscaled.glass import is_glass

TILE_BYTES = 48 << 20
"""GPU memory to allow for each tile of a batch."""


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
        for_glass: Upscaler | None,
        has_actions: bool,
    ) -> None:
        """`in_float32` gives the upscaler that redoes a tile when reduced precision overflows."""
        self.upscaler, self._in_float32, self._glass = upscaler, in_float32, Glass(has_actions)
        self._for_glass = for_glass
        self._device = device = upscaler.setup.device
        self.batch = upscaler.cpu_batch
        if device.type == "cuda":  # As large as memory allows.
            self.batch = max(1, free_memory(device) // (STREAMS * TILE_BYTES))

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

        side, area = upscaler.tile_input_px, part.aligned(upscaler.tile_input_px)
        tiles = [in_output(cell) for cell in area.cells(Size(side, side))]
        on_slide = in_output(Region.of(size))
        extents = [tile.clipped(on_slide).size for tile in tiles]
        while True:
            at_once = min(self.batch, len(tiles))
            try:
                with own_stream(self._device):
                    canvas, batches = self._paint(upload(context, self._device), extents, at_once)
                    return Enlarged(in_output(area), download(canvas), tiles, batches, in_output(window))
            except torch.OutOfMemoryError:
                if at_once == 1:
                    raise ModelError(f"{self._device} has too little free memory for one tile") from None
                self.batch = min(self.batch, at_once // 2)

    @torch.inference_mode()
    def _paint(self, context: Tensor, extents: list[Size], at_once: int) -> tuple[Tensor, list[Decided]]:
        upscaler = self.upscaler
        step, side = upscaler.tile_input_px, upscaler.tile_output_px
        grid = windows(context[None], step + 2 * upscaler.margin, step)[0]
        down, across = grid.shape[:2]
        crops, canvas = grid.flatten(0, 1).contiguous(), context.new_empty(down * side, across * side, 3)
        cells, glass, batches = windows(canvas[None], side, side)[0], is_glass(crops).tolist(), []
        for bare in (True, False):
            waiting = [index for index, found in enumerate(glass) if found == bare]
            for first in range(0, len(waiting), at_once):
                for pixels, batch in self._worked(crops, waiting[first : first + at_once], extents, bare):
                    batches.append(batch)
                    for index, tile in zip(batch.tiles, pixels, strict=True):
                        cells[divmod(index, across)] = tile
        return canvas, batches

    def _worked(
        self, crops: Tensor, chosen: list[int], extents: list[Size], bare: bool
    ) -> Iterator[tuple[Tensor, Decided]]:
        upscaler, sizes = self.upscaler, [extents[index] for index in chosen]
        indices = torch.tensor(chosen, device=crops.device)
        taken = crops if len(chosen) == len(crops) else crops.index_select(0, indices)
        if bare and self._for_glass:
            yield self._for_glass.restore(taken, sizes)[0], Decided(chosen, self._glass)
            return
        if bare:
            yield interpolated(taken, upscaler.margin, upscaler.scale), Decided(chosen, self._glass)
            return
        try:
            pixels, decisions = upscaler.restore(taken, sizes)
        except FloatingPointError:
            # Only the tile that overflowed may change, or it would matter who its neighbours are.
            if len(chosen) > 1:
                for index in chosen:
                    yield from self._worked(crops, [index], extents, bare)
                return
            try:
                pixels, decisions = self._in_float32().restore(taken, sizes)
            except FloatingPointError:
                raise ModelError("the model's weights give results that are not finite") from None
        yield pixels, Decided(chosen, decisions)
