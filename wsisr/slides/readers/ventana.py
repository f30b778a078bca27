"""Ventana BIF through fastslide, for the joints between tiles that OpenSlide refuses."""

import os
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
from fastslide import FastSlide

from wsisr.caching import PerProcess
from wsisr.errors import SlideError
from wsisr.geometry import Region, Size
from wsisr.records import Pixels
from wsisr.slides.base import SlideInfo
from wsisr.slides.files import FileStamps
from wsisr.slides.levels import Level
from wsisr.slides.readers import checks
from wsisr.slides.readers.grid import Grid, GridSlide

_CHUNK = Size(1024, 1024)


class VentanaSlide(GridSlide):
    def __init__(self, path: Path, info: SlideInfo) -> None:
        """`info` describes the tiles as they are stored, before they are joined."""
        self.path, self.stamps = path, FileStamps([path])
        self._handle = PerProcess(partial(FastSlide.from_file_path, str(path.absolute())))
        sizes = [Size(*each) for each in self._handle.get().level_dimensions]
        checks.check_size(sizes[0])
        self.use([Grid(path, Level(x, _CHUNK), partial(self._decoded, i)) for i, x in enumerate(sizes)])
        self.info = replace(info, format="Ventana", size=sizes[0], source_chunk=_CHUNK)

    def _decoded(self, level: int, chunk: Region) -> Pixels:
        if _first_reader() != os.getpid():  # fastslide's threads do not survive a fork, and it would hang.
            raise SlideError(f"{self.path} cannot be read in a forked process; start workers with spawn")
        return np.array(self._handle.get().read_region(chunk[:2], level, chunk.size).numpy())


@cache
def _first_reader() -> int:
    return os.getpid()
