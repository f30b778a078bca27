"""One array of an OME-Zarr: its layout and its chunks."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import zarr

from wsisr import omezarr
from wsisr.geometry import Region, Size
from wsisr.slides.failures import Refusal
from wsisr.slides.readers import checks

_SAMPLED_FILES = 32


class ZarrArray:
    def __init__(self, folder: Path, axes: str) -> None:
        """`axes` has one capital letter for each dimension."""
        self._folder, self._axes = folder.absolute(), axes
        self.metadata = folder / "zarr.json" if (folder / "zarr.json").is_file() else folder / ".zarray"
        if not self.metadata.is_file():
            raise Refusal(f"its array {folder.name!r} is missing")
        self._array = array = zarr.open_array(zarr.storage.LocalStore(self._folder, read_only=True), mode="r")
        self.dtype = array.dtype
        self.lengths = dict(zip(axes, array.shape, strict=True))
        self.size, self.source_chunk = self._plane(array.shape), self._plane(array.chunks)
        self._in_file = self._plane(array.shards or array.chunks)

    @property
    def has_own_codecs(self) -> bool:
        """Those of wsisr. A program that writes an array afresh leaves out the chunks that are blank."""
        codecs = [type(each).__name__ for each in self._array.compressors]
        is_own_file = not self._array.shards or self._in_file.width == omezarr.SHARD * self.source_chunk.width
        return codecs in (["ZstdCodec"], ["Zstd"]) and is_own_file

    def check(self) -> None:
        checks.check_size(self.size)
        planes = math.prod(self._array.chunks) // max(1, self.source_chunk.area)
        checks.check_piece("a chunk", self.source_chunk, max(3, planes) * self.dtype.itemsize)

    def sampled_files(self) -> list[Path]:
        """A fixed choice of the chunks' files, where they exist. Listing them all could take minutes."""
        width, height = self._in_file
        across, down = -(-self.size.width // width), -(-self.size.height // height)
        count = across * down
        # Steps of the golden ratio spread over rows and columns whatever the grid's width is.
        golden = [int(i * 0.6180339887 % 1 * count) for i in range(_SAMPLED_FILES)]
        picks = golden if count > len(golden) else range(count)
        files = (self.file_at(i % across * width, i // across * height) for i in picks)
        return [file for file in files if file.is_file()]

    def file_at(self, x: int, y: int) -> Path:
        """The file that holds a pixel's first channel."""
        place = {"X": x // self._in_file.width, "Y": y // self._in_file.height}
        return self._folder / self._array.metadata.encode_chunk_key(
            tuple(place.get(a, 0) for a in self._axes)
        )

    def read(self, plane: int, channels: Sequence[int], region: Region) -> np.ndarray:
        """Height × width × channels."""
        spans = {"X": slice(region.x, region.right), "Y": slice(region.y, region.bottom), "C": slice(None)}
        samples = np.asarray(
            self._array[tuple(spans.get(axis, plane * (axis == "Z")) for axis in self._axes)]
        )
        kept = [axis for axis in self._axes if axis in spans]
        if "C" not in kept:
            samples, kept = samples[None], ["C", *kept]
        planes = samples.transpose([kept.index(axis) for axis in "CYX"])
        return np.stack([planes[channel] for channel in channels], axis=-1)

    def _plane(self, shape: Sequence[int]) -> Size:
        return Size(*(shape[self._axes.index(axis)] for axis in "XY"))
