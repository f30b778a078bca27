"""OME-Zarr as an output format. Chunks are encoded in the blocks' threads, and go straight to their files."""

import base64
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from wsisr import omezarr
from wsisr.records import Pixels
from wsisr.slides import SlideInfo
from wsisr.slides.pyramid import OUTPUT_CHUNK
from wsisr.writing import action_log
from wsisr.writing.formats.base import ChunkEntry, ImageSpec, ImageWriter, OutputFormat, Storage
from wsisr.writing.options import WriteOptions
from wsisr.writing.workspace import sync

_OWN_FILES = {*omezarr.METADATA, ".DS_Store", action_log.NAME}


class OmeZarr(OutputFormat):
    title = "OME-Zarr"
    endings = (".ome.zarr",)
    is_folder = True

    def storage(self, info: SlideInfo, options: WriteOptions) -> Storage:
        lossy = options.compression.startswith("jpeg")
        notices = ("OME-Zarr is written losslessly, so --compression is not used",) if lossy else ()
        return Storage(f"zarr-{options.zarr_version}", "zstd", notices=notices)

    def encode(self, chunk: Pixels, storage: Storage) -> bytes:
        import imagecodecs

        planes = np.stack([chunk[..., channel] for channel in range(3)])
        return bytes(imagecodecs.zstd_encode(planes.tobytes(), level=omezarr.ZSTD_LEVEL))

    def open(self, path: Path, spec: ImageSpec, committed: Sequence[ChunkEntry]) -> ZarrWriter:
        return ZarrWriter(path, spec)

    def metadata(self, path: Path) -> dict[str, Any] | None:
        return omezarr.read_attributes(path) or None

    def holds_only_ours(self, folder: Path) -> bool:
        """Viewers add labels and annotations to an OME-Zarr."""
        ours = (entry.name.isdecimal() or entry.name in _OWN_FILES for entry in folder.iterdir())
        return self.wrote(folder) and all(ours)


class ZarrWriter(ImageWriter):
    def __init__(self, path: Path, spec: ImageSpec) -> None:
        self._root = path
        self._unsynced: set[Path] = set()
        version: omezarr.Version = "0.4" if spec.storage.layout == "zarr-0.4" else "0.5"
        attributes = {
            "kind": "output",
            **spec.metadata,
            "icc": spec.icc and base64.b64encode(spec.icc).decode(),
        }
        self._arrays = omezarr.create_image(path, spec.levels, OUTPUT_CHUNK, spec.mpp, version, attributes)

    def add(self, entry: ChunkEntry, data: bytes) -> None:
        array = self._arrays[entry.level]
        file = self._root / array.path / array.metadata.encode_chunk_key((0, entry.row, entry.column))
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(data)
        self._unsynced |= {file, file.parent}

    def sync(self) -> None:
        while self._unsynced:
            sync(self._unsynced.pop())

    def finish(self, entries: Iterable[ChunkEntry]) -> None:
        self._unsynced |= {*self._root.glob("*"), *self._root.glob("*/*")}
        self.sync()
