"""OME-Zarr as an output format. Chunks are encoded in the blocks' threads, and go straight to their files."""

import base64
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from wsisr import omezarr
from wsisr.errors import SlideError
from wsisr.records import Pixels
from wsisr.slides import SlideInfo, open_slide
from wsisr.slides.digests import Listing
from wsisr.slides.pyramid import OUTPUT_CHUNK, level_sizes
from wsisr.writing import action_log
from wsisr.writing.formats.base import ChunkEntry, ImageSpec, ImageWriter, OutputFormat, Storage
from wsisr.writing.options import WriteOptions
from wsisr.writing.workspace import sync

_METADATA = "|".join(map(re.escape, omezarr.METADATA))
_OWN_FILE = re.compile(rf"{re.escape(action_log.NAME)}|(\d+/)?({_METADATA})|\d+/(c/)?0/\d+/\d+")


class OmeZarr(OutputFormat):
    title = "OME-Zarr"
    endings = (".ome.zarr",)
    is_folder = True

    def storage(self, info: SlideInfo, options: WriteOptions) -> Storage:
        lossy = options.compression.startswith("jpeg")
        notices = ("OME-Zarr is written losslessly, so --compression is not used",) if lossy else ()
        return Storage(f"zarr-{options.zarr_version}", "zstd", notices=notices)

    def encode(self, chunk: Pixels, storage: Storage, enlarged: bool = True) -> bytes:
        import imagecodecs

        planes = np.stack([chunk[..., channel] for channel in range(3)])
        return bytes(imagecodecs.zstd_encode(planes.tobytes(), level=omezarr.ZSTD_LEVEL))

    def open(self, path: Path, spec: ImageSpec, committed: Sequence[ChunkEntry]) -> ZarrWriter:
        return ZarrWriter(path, spec)

    def metadata(self, path: Path) -> dict[str, Any] | None:
        return omezarr.read_attributes(path) or None

    def add_metadata(self, path: Path, more: dict[str, Any]) -> None:
        sync(omezarr.add_attributes(path, more))

    def chunks_in(self, path: Path, committed: Iterable[ChunkEntry]) -> Iterator[bytes]:
        version: omezarr.Version = "0.4" if (path / ".zgroup").exists() else "0.5"
        return (_chunk_file(path, version, entry).read_bytes() for entry in committed)

    def files_of(self, path: Path) -> Listing:
        found = omezarr.array_files(path, omezarr.level_folders(path))
        return {role: file for role, file in found.items() if _OWN_FILE.fullmatch(role)}

    def is_complete(self, path: Path) -> bool:
        with suppress(SlideError), open_slide(path) as image:
            needed = sum(size.reduced(OUTPUT_CHUNK).area for size in level_sizes(image.info.size))
            return sum(file.name not in omezarr.METADATA for file in self.files_of(path).values()) == needed
        return False

    def is_wreck(self, path: Path) -> bool:
        return path.is_dir() and self.holds_only_ours(path)

    def holds_only_ours(self, folder: Path) -> bool:
        """Viewers add labels and annotations to an OME-Zarr."""
        found = (parent / name for parent, _, names in folder.walk() for name in names if name != ".DS_Store")
        return (self.wrote(folder) or action_log.header_of(self.log_of(folder)) is not None) and all(
            _OWN_FILE.fullmatch(file.relative_to(folder).as_posix()) for file in found
        )


def _chunk_file(root: Path, version: omezarr.Version, entry: ChunkEntry) -> Path:
    return root / f"{entry.level}/{'c/' * (version == '0.5')}0/{entry.row}/{entry.column}"


class ZarrWriter(ImageWriter):
    def __init__(self, path: Path, spec: ImageSpec) -> None:
        self._root = path
        self._unsynced: set[Path] = set()
        self._version: omezarr.Version = "0.4" if spec.storage.layout == "zarr-0.4" else "0.5"
        attributes = {
            "kind": "output",
            **spec.metadata,
            "icc": spec.icc and base64.b64encode(spec.icc).decode(),
        }
        omezarr.create_image(path, spec.levels, OUTPUT_CHUNK, spec.mpp, self._version, attributes)

    def add(self, entry: ChunkEntry, data: bytes) -> None:
        file = _chunk_file(self._root, self._version, entry)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(data)
        self._unsynced |= {file, file.parent}

    def sync(self) -> None:
        while self._unsynced:
            sync(self._unsynced.pop())

    def finish(self, entries: Iterable[ChunkEntry]) -> None:
        self._unsynced |= {*self._root.glob("*"), *self._root.glob("*/*")}
        self.sync()
