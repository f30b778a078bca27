"""The interface over every model: a block of a slide in, its enlargement and one record per tile out."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wsisr.errors import ModelError, UsageError
from wsisr.geometry import Region, Size
from wsisr.models.devices import STREAMS, download, free_memory, own_stream, upload
from wsisr.models.layers import told
from wsisr.models.settings import Effort
from wsisr.models.tensors import resize, windows
from wsisr.records import BICUBIC_REACH, Degradation, Pixels, TileRecord
from wsisr.slides.base import mirrored
from wsisr.upscaled.glass import is_glass

CPU_BATCH = 8
TILE_BYTES = 48 << 20
"""GPU memory to allow for each tile of a batch."""


@dataclass(frozen=True)
class Setup:
    scale: int
    degradation: Degradation
    effort: Effort
    device: torch.device
    dtype: torch.dtype
    integers: bool = False
    """Whether the trunk runs in 8-bit integers."""

    def told(self) -> Tensor:
        return told(self.degradation, self.scale, self.device)


class Tile(NamedTuple):
    """A cell of the model's grid. Regions are in the slide's output pixels."""

    cell: Region
    on_slide: Region
    shown: Region
    """The part that lies in the output."""
    record: TileRecord


class Upscaler(ABC):
    """A model set up for one scale and kind of input. Any number of threads may use it at once."""

    margin: int = BICUBIC_REACH
    """Input pixels of context around a tile."""
    in_float32: Callable[[], Upscaler] | None = None
    """Makes the upscaler that redoes a block when reduced precision overflows."""

    def __init__(self, setup: Setup, tile: int) -> None:
        self.setup, self.scale, self.tile = setup, setup.scale, tile // setup.scale
        # On the CPU a batch should fit the cache. On a GPU it should be as large as memory allows.
        self.batch = CPU_BATCH
        if setup.device.type == "cuda":
            self.batch = max(1, free_memory(setup.device) // (STREAMS * TILE_BYTES))

    @abstractmethod
    def restore(self, crops: Tensor, tiles: Sequence[Tile]) -> Tensor:
        """Enlarges 8-bit tiles that come with `margin`, and completes their records."""

    def context(self, block: Region) -> Region:
        """The input pixels that `block` depends on. They may reach outside the slide."""
        return block.aligned(self.tile).grown(self.margin)

    def blank_record(self, place: Region) -> TileRecord:
        return {"x": place.x, "y": place.y, "width": place.width, "height": place.height, "stop": "glass"}

    @torch.inference_mode()
    def run(
        self, pixels: Pixels, block: Region, window: Region, slide: Size
    ) -> tuple[Pixels, list[TileRecord]]:
        """Enlarges `block`, given the pixels of its `context`.

        `window` is the part of the slide that the whole output shows. The records are of the tiles that
        begin in this block, placed relative to the window.
        """
        area, shown = block.aligned(self.tile).scaled(self.scale), window.scaled(self.scale)
        side, bounds = self.tile * self.scale, Region.of(slide).scaled(self.scale)
        tiles = []
        for cell in area.cells(Size(side, side)):
            visible = cell.clipped(shown)
            record = self.blank_record(visible.moved(-shown.x, -shown.y))
            tiles.append(Tile(cell, cell.clipped(bounds), visible, record))
        try:
            canvas = self._enlarged(pixels, tiles, area.size)
        except FloatingPointError:
            if self.in_float32 is None:
                raise ModelError("the model's weights give results that are not finite") from None
            return self.in_float32().run(pixels, block, window, slide)
        wanted = block.scaled(self.scale)
        own = [tile.record for tile in tiles if wanted.contains(Region(tile.shown.x, tile.shown.y, 1, 1))]
        return canvas[wanted.within(area)], own

    def upscale(self, image: Pixels) -> tuple[Pixels, list[TileRecord]]:
        """Enlarges a whole image that is in memory."""
        image = np.asarray(image)
        if image.dtype != np.uint8 or image.shape[2:] != (3,) or not image.size:
            raise UsageError(f"an image must be uint8, height × width × 3, not {image.dtype} {image.shape}")
        bounds = Region(0, 0, image.shape[1], image.shape[0])
        pixels = mirrored(lambda region: image[region.within(bounds)], bounds, self.context(bounds))
        return self.run(pixels, bounds, bounds, bounds.size)

    def interpolate(self, crops: Tensor) -> Tensor:
        cut, side = self.margin - BICUBIC_REACH, (self.tile + 2 * BICUBIC_REACH) * self.scale
        inner = crops[:, cut : crops.shape[1] - cut, cut : crops.shape[2] - cut].contiguous()
        edge = BICUBIC_REACH * self.scale
        return resize(inner, side, side, "bicubic")[:, edge:-edge, edge:-edge]

    def _enlarged(self, pixels: Pixels, tiles: list[Tile], size: Size) -> Pixels:
        device = self.setup.device
        while True:
            at_once = min(self.batch, len(tiles))
            try:
                with own_stream(device):
                    return download(self._paint(upload(pixels, device), tiles, size, at_once))
            except torch.OutOfMemoryError:
                if at_once == 1:
                    raise ModelError(f"{device} has too little free memory for one tile") from None
                self.batch = min(self.batch, at_once // 2)

    def _paint(self, pixels: Tensor, tiles: list[Tile], size: Size, at_once: int) -> Tensor:
        side, across = self.tile * self.scale, size.width // (self.tile * self.scale)
        canvas = pixels.new_empty(size.height, size.width, 3)
        cells = windows(canvas[None], side, side)[0]
        crops = windows(pixels[None], self.tile + 2 * self.margin, self.tile)[0].flatten(0, 1).contiguous()
        glass = is_glass(crops).tolist()
        for bare in (True, False):
            waiting = [index for index, found in enumerate(glass) if found == bare]
            for first in range(0, len(waiting), at_once):
                chosen = waiting[first : first + at_once]
                batch = crops.index_select(0, torch.tensor(chosen, device=crops.device))
                done = self.interpolate(batch) if bare else self.restore(batch, [tiles[i] for i in chosen])
                for index, result in zip(chosen, done, strict=True):
                    cells[divmod(index, across)] = result
        return canvas
