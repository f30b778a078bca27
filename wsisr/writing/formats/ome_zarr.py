"""OME-Zarr as an output format. Chunks are encoded in the blocks' threads, and one thread writes them all."""

import base64
import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, cast

import google_crc32c
import numpy as np
from numpy.typing import NDArray

from wsisr import omezarr
from wsisr.errors import SlideError
from wsisr.records import Pixels
from wsisr.slides import SlideInfo, open_slide
from wsisr.slides.digests import Listing
from wsisr.slides.pyramid import OUTPUT_CHUNK, level_sizes
from wsisr.writing import action_log
from wsisr.writing.appender import Appender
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
        version = cast(omezarr.Version, options.zarr_version)
        return Storage(f"zarr-{version}", "zstd", format=omezarr.FORMATS[version], notices=notices)

    def encode(self, chunks: Pixels, storage: Storage, enlarged: bool = True) -> list[bytes]:
        import imagecodecs

        planar = (np.stack([chunk[..., channel] for channel in range(3)]) for row in chunks for chunk in row)
        return [
            bytes(imagecodecs.zstd_encode(each.ravel().data, level=omezarr.ZSTD_LEVEL)) for each in planar
        ]

    def open(self, path: Path, spec: ImageSpec, committed: Sequence[ChunkEntry]) -> ZarrWriter:
        return ZarrWriter(path, spec, committed)

    def metadata(self, path: Path) -> dict[str, Any] | None:
        return omezarr.read_attributes(path) or None

    def add_metadata(self, path: Path, more: dict[str, Any]) -> None:
        sync(omezarr.add_attributes(path, more))

    def chunks_in(self, path: Path, committed: Iterable[ChunkEntry]) -> Iterator[bytes]:
        version: omezarr.Version = "0.4" if (path / ".zgroup").exists() else "0.5"
        for entry, file, offset in _Files(path, version).places(committed):
            with file.open("rb") as stream:
                stream.seek(offset)
                yield stream.read(entry.length)

    def files_of(self, path: Path) -> Listing:
        found = omezarr.array_files(path, omezarr.level_folders(path))
        return {role: file for role, file in found.items() if _OWN_FILE.fullmatch(role)}

    def is_complete(self, path: Path) -> bool:
        with suppress(SlideError), open_slide(path) as image:
            side = OUTPUT_CHUNK * (omezarr.SHARD if (self.metadata(path) or {}).get("format") == 2 else 1)
            needed = sum(size.reduced(side).area for size in level_sizes(image.info.size))
            return sum(file.name not in omezarr.METADATA for file in self.files_of(path).values()) == needed
        return False

    def is_described(self, path: Path) -> bool:
        return omezarr.is_described(path)

    def is_wreck(self, path: Path) -> bool:
        return path.is_dir() and self.holds_only_ours(path)

    def holds_only_ours(self, folder: Path) -> bool:
        """Viewers add labels and annotations to an OME-Zarr."""
        found = (parent / name for parent, _, names in folder.walk() for name in names if name != ".DS_Store")
        began = (
            self.wrote(folder) or omezarr.has_own_level(folder) or action_log.header_of(self.log_of(folder))
        )
        added = any(entry.is_dir() and not entry.name.isdecimal() for entry in folder.iterdir())
        return (
            bool(began)
            and not added
            and all(_OWN_FILE.fullmatch(file.relative_to(folder).as_posix()) for file in found)
        )


class _Files:
    """Where chunks go. In version 0.5 those of a shard follow each other in its file, as they come."""

    def __init__(self, root: Path, version: omezarr.Version) -> None:
        self._root, self.is_sharded = root, version == "0.5"
        self.lengths: Counter[Path] = Counter()

    def places(self, entries: Iterable[ChunkEntry]) -> Iterator[tuple[ChunkEntry, Path, int]]:
        """Each one's file, and its offset there."""
        side, prefix = (omezarr.SHARD, "c/") if self.is_sharded else (1, "")
        for entry in entries:
            file = self._root / f"{entry.level}/{prefix}0/{entry.row // side}/{entry.column // side}"
            self.lengths[file] += entry.length
            yield entry, file, self.lengths[file] - entry.length


class ZarrWriter(ImageWriter):
    def __init__(self, path: Path, spec: ImageSpec, committed: Sequence[ChunkEntry]) -> None:
        self._root = path
        self._unsynced: set[Path] = set()
        self._version: omezarr.Version = "0.4" if spec.storage.layout == "zarr-0.4" else "0.5"
        self._files = _Files(path, self._version)
        deque(self._files.places(committed), 0)
        attributes = {
            "kind": "output",
            **spec.metadata,
            "icc": spec.icc and base64.b64encode(spec.icc).decode(),
        }
        omezarr.create_image(path, spec.levels, OUTPUT_CHUNK, spec.mpp, self._version, attributes)

    def add(self, entry: ChunkEntry, data: bytes) -> None:
        ((_, file, offset),) = self._files.places([entry])
        self._write(file, offset, data)

    def sync(self) -> None:
        while self._unsynced:
            sync(self._unsynced.pop())

    def finish(self, entries: Iterable[ChunkEntry]) -> None:
        if self._files.is_sharded:
            self._write_indexes(entries)
        self._unsynced |= {*self._root.glob("*"), *self._root.glob("*/*")}
        self.sync()

    def _write_indexes(self, entries: Iterable[ChunkEntry]) -> None:
        """A shard ends with each chunk's offset and length, and their checksum."""
        absent = np.full((omezarr.SHARD, omezarr.SHARD, 2), 2**64 - 1, "<u8")
        indexes: dict[Path, NDArray[np.uint64]] = defaultdict(absent.copy)
        for entry, file, offset in _Files(self._root, self._version).places(entries):
            indexes[file][entry.row % omezarr.SHARD, entry.column % omezarr.SHARD] = offset, entry.length
        for file, index in indexes.items():
            checksum = google_crc32c.value(index.tobytes()).to_bytes(4, "little")
            self._write(file, self._files.lengths[file], index.tobytes() + checksum)

    def _write(self, file: Path, offset: int, data: bytes) -> None:
        if not offset:
            file.parent.mkdir(parents=True, exist_ok=True)
            self._unsynced.add(file.parent)
        with closing(Appender(file, offset)) as appender:
            appender.append(data)
        self._unsynced.add(file)
