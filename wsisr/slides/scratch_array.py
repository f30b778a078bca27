"""An uncompressed Zarr array of RGB pixels, which each thread reads and writes by itself.

Such a chunk is just its pixels' bytes. zarr-python would run an event loop for each, and hold up the others.
"""

import json
from pathlib import Path

import numpy as np

from wsisr.geometry import Region, Size
from wsisr.records import Pixels


class ScratchArray:
    """Each call is about a `part` of one chunk."""

    def __init__(self, root: Path, size: Size, chunk: Size) -> None:
        self._root, self._chunk = root, chunk
        shapes = {"shape": [size.height, size.width, 3], "chunks": [chunk.height, chunk.width, 3]}
        plain = {"dtype": "|u1", "order": "C", "compressor": None, "filters": None, "fill_value": 0}
        root.mkdir(parents=True)
        (root / ".zarray").write_text(json.dumps({"zarr_format": 2, **shapes, **plain}))

    def write(self, part: Region, pixels: Pixels) -> None:
        cell, file = self._place(part)
        if part != cell:
            pixels, given = np.zeros((cell.height, cell.width, 3), np.uint8), pixels
            pixels[part.within(cell)] = given
        file.write_bytes(pixels.ravel().data)

    def read(self, part: Region) -> Pixels:
        cell, file = self._place(part)
        rows = np.empty((part.height, cell.width, 3), np.uint8)
        with file.open("rb") as stream:
            stream.seek((part.y - cell.y) * rows[0].size)
            if stream.readinto(rows.data) < rows.size:
                raise OSError(f"its temporary file {file.name} was cut short")
        return rows[:, part.within(cell)[1]]

    def drop(self, part: Region) -> None:
        self._place(part)[1].unlink()

    def _place(self, part: Region) -> tuple[Region, Path]:
        cell = next(part.cells(self._chunk))
        return cell, self._root / f"{cell.y // cell.height}.{cell.x // cell.width}.0"
