"""One Zarr array: its layout, from JSON alone, and its chunks."""

import json
import math
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from wsisr.geometry import Region, Size
from wsisr.slides.failures import Refusal, silence
from wsisr.slides.readers import checks

silence("zarr")
silence("numcodecs")

_SAMPLED_CHUNKS = 32


class ZarrArray:
    def __init__(self, folder: Path, axes: str) -> None:
        """`axes` has one capital letter for each dimension."""
        self._folder, self._axes = folder.absolute(), axes
        self.metadata = folder / "zarr.json" if (folder / "zarr.json").is_file() else folder / ".zarray"
        if not self.metadata.is_file():
            raise Refusal(f"its array {folder.name!r} is missing")
        meta = json.loads(self.metadata.read_bytes())
        self._prefix: list[str]
        if meta["zarr_format"] == 2:
            self.dtype = np.dtype(meta["dtype"])
            stored = chunks = meta["chunks"]
            self._prefix, self._separator = [], meta.get("dimension_separator") or "."
        else:
            self.dtype = np.dtype(meta["data_type"])
            stored = meta["chunk_grid"]["configuration"]["chunk_shape"]
            chunks = meta["codecs"][0].get("configuration", {}).get("chunk_shape", stored)  # Inside a shard.
            keys = meta["chunk_key_encoding"]
            self._prefix, usual = (["c"], "/") if keys["name"] == "default" else ([], ".")
            self._separator = keys.get("configuration", {}).get("separator", usual)
        self.lengths: dict[str, int] = dict(zip(axes, meta["shape"], strict=True))
        self._stored: dict[str, int] = dict(zip(axes, stored, strict=True))
        self.size = Size(self.lengths["X"], self.lengths["Y"])
        self.tile = Size(chunks[axes.index("X")], chunks[axes.index("Y")])
        self._depth = max(3, math.prod(chunks) // max(1, self.tile.area)) * self.dtype.itemsize

    def check(self) -> None:
        checks.check_size(self.size)
        checks.check_piece("a chunk", self.tile, self._depth)

    def sample(self) -> list[Path]:
        """The files of a fixed choice of chunks, where they exist. Listing them all could take minutes."""
        across, down = (-(-self.lengths[axis] // self._stored[axis]) for axis in "XY")
        count = across * down
        picks = range(count)
        # Steps of the golden ratio spread over rows and columns whatever the grid's width is.
        golden = [int(i * 0.6180339887 % 1 * count) for i in range(_SAMPLED_CHUNKS)]
        files = (self._file(i % across, i // across) for i in (golden if count > len(golden) else picks))
        return [file for file in files if file.is_file()]

    def read(self, tile: Region, channels: Sequence[int]) -> np.ndarray:
        """Height × width × channels, of any array."""
        spans = {"X": slice(tile.x, tile.right), "Y": slice(tile.y, tile.bottom), "C": slice(None)}
        samples = self._array[tuple(spans.get(axis, 0) for axis in self._axes)]
        kept = [axis for axis in self._axes if axis in spans]
        if "C" not in kept:
            samples, kept = samples[None], ["C", *kept]
        planes = samples.transpose([kept.index(axis) for axis in "CYX"])
        return np.stack([planes[channel] for channel in channels], axis=-1)

    def read_own(self, tile: Region) -> np.ndarray:
        """A chunk that wsisr wrote. It writes them all, so a missing one is damage and not background."""
        import imagecodecs

        try:
            data = self._file(tile.x // self.tile.width, tile.y // self.tile.height).read_bytes()
        except FileNotFoundError:
            raise Refusal("its chunk is missing") from None
        planes = np.frombuffer(imagecodecs.zstd_decode(data, out=3 * self.tile.area), np.uint8)
        return np.stack(list(planes.reshape(3, self.tile.height, self.tile.width)), axis=-1)

    def _file(self, column: int, row: int) -> Path:
        place = [str({"X": column, "Y": row}.get(axis, 0)) for axis in self._axes]
        return self._folder / self._separator.join(self._prefix + place)

    @cached_property
    def _array(self) -> Any:
        import zarr

        return zarr.open_array(zarr.storage.LocalStore(self._folder, read_only=True), mode="r")
