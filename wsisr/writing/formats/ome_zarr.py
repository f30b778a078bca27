"""Writes an OME-Zarr, one chunk for each tile."""

from __future__ import annotations

import base64
from collections.abc import Iterable, Sequence
from pathlib import Path

from wsisr import omezarr
from wsisr.writing.formats.base import TILE, ImageSpec, ImageWriter, TileEntry
from wsisr.writing.workspace import sync


class ZarrWriter(ImageWriter):
    def __init__(self, path: Path, spec: ImageSpec, written: Sequence[TileEntry]) -> None:
        super().__init__(path, spec, written)
        self._version: omezarr.Version = "0.4" if spec.layout == "zarr-0.4" else "0.5"
        self._unsynced: set[Path] = set()
        path.mkdir(exist_ok=True)

    def add(self, entry: TileEntry, data: bytes) -> None:
        file = omezarr.chunk_path(self.path, entry.level, entry.column, entry.row, self._version)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(data)
        self._unsynced |= {file, file.parent}

    def sync(self) -> None:
        while self._unsynced:
            sync(self._unsynced.pop())

    def finish(self, entries: Iterable[TileEntry]) -> None:
        spec = self.spec
        attributes = {
            "kind": "output",
            **spec.metadata,
            "icc": spec.icc and base64.b64encode(spec.icc).decode(),
        }
        omezarr.write_metadata(self.path, spec.levels, TILE, spec.mpp, self._version, attributes)
        self._unsynced |= {*self.path.glob("*"), *self.path.glob("*/*")}
        self.sync()
