"""Writes a pyramidal BigTIFF OME-TIFF: the chunks as they come, then the directories.

Reduced levels are SubIFDs, which is where Bio-Formats looks. OpenSlide looks only along the top-level chain,
so that holds a copy of each of their directories, which points at the same chunks.
"""

import struct
from collections.abc import Iterable, Sequence
from enum import IntEnum
from fractions import Fraction
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from wsisr.slides.pyramid import OUTPUT_CHUNK
from wsisr.writing.appender import Appender
from wsisr.writing.formats.base import ChunkEntry, ImageSpec, ImageWriter
from wsisr.writing.formats.ome_tiff.omexml import SOFTWARE, ome_xml

MAGIC = b"II+\0"
HEADER = struct.Struct("<4sHHQ")
ENTRY = struct.Struct("<HHQ8s")


class TagType(IntEnum):
    ASCII = 2
    SHORT = 3
    LONG = 4
    RATIONAL = 5
    UNDEFINED = 7
    LONG8 = 16
    IFD8 = 18


_DTYPES = {
    TagType.SHORT: "<u2",
    TagType.LONG: "<u4",
    TagType.RATIONAL: "<u4",
    TagType.LONG8: "<u8",
    TagType.IFD8: "<u8",
}


class TiffWriter(ImageWriter):
    def __init__(self, path: Path, spec: ImageSpec, committed: Sequence[ChunkEntry]) -> None:
        self.spec = spec
        self._file = Appender(path, HEADER.size + sum(entry.length for entry in committed))

    def add(self, entry: ChunkEntry, data: bytes) -> None:
        self._file.append(data)

    def sync(self) -> None:
        self._file.sync()

    def close(self) -> None:
        self._file.close()

    def finish(self, entries: Iterable[ChunkEntry]) -> None:
        tables = [np.zeros((2, *size.reduced(OUTPUT_CHUNK)[::-1]), np.uint64) for size in self.spec.levels]
        offset = HEADER.size
        for entry in entries:
            tables[entry.level][:, entry.row, entry.column] = offset, entry.length
            offset += entry.length
        first, *reduced = (self._level_tags(level, *table) for level, table in enumerate(tables))
        first += [self._tag(270, TagType.ASCII, ome_xml(self.spec) + b"\0")]  # ImageDescription
        first += [self._tag(305, TagType.ASCII, SOFTWARE.encode() + b"\0")]
        if self.spec.icc:
            first.append(self._tag(34675, TagType.UNDEFINED, self.spec.icc))
        following = 0
        if reduced:
            first.append(
                self._tag(330, TagType.IFD8, [self._directory(tags, 0) for tags in reduced])
            )  # SubIFDs
        for tags in reversed(reduced if self.spec.storage.layout == "tiff" else []):
            following = self._directory(tags, following)
        self._file.write_at(0, HEADER.pack(MAGIC, 8, 0, self._directory(first, following)))
        self._file.sync()

    def _level_tags(self, level: int, offsets: ArrayLike, lengths: ArrayLike) -> list[bytes]:
        size, compression = self.spec.levels[level], self.spec.storage.compression
        tags: list[tuple[int, TagType, ArrayLike]] = [
            (254, TagType.LONG, int(level > 0)),  # NewSubfileType
            (256, TagType.LONG, size.width),
            (257, TagType.LONG, size.height),
            (258, TagType.SHORT, [8, 8, 8]),  # BitsPerSample
            (259, TagType.SHORT, 8 if compression == "deflate" else 7),
            (262, TagType.SHORT, 6 if compression == "jpeg" else 2),  # Photometric: YCbCr or RGB
            (277, TagType.SHORT, 3),  # SamplesPerPixel
            (284, TagType.SHORT, 1),  # PlanarConfiguration
            (322, TagType.LONG, OUTPUT_CHUNK),
            (323, TagType.LONG, OUTPUT_CHUNK),
            (324, TagType.LONG8, offsets),
            (325, TagType.LONG8, lengths),
        ]
        if compression == "deflate":
            tags.append((317, TagType.SHORT, 2))  # Predictor
        if compression == "jpeg":
            tags.append((530, TagType.SHORT, [2, 2]))  # YCbCrSubSampling
            tags.append(
                (532, TagType.RATIONAL, [0, 1, 255, 1, 128, 1, 255, 1, 128, 1, 255, 1])
            )  # ReferenceBlackWhite
        for code, mpp in zip((282, 283), self.spec.mpp or (), strict=False):  # Pixels per centimetre
            density = Fraction(1e4 / (mpp * 2**level)).limit_denominator(2000)
            tags.append((code, TagType.RATIONAL, density.as_integer_ratio()))
        tags.append((296, TagType.SHORT, 3 if self.spec.mpp else 1))  # ResolutionUnit
        return [self._tag(*tag) for tag in tags]

    def _tag(self, code: int, kind: TagType, value: ArrayLike | bytes) -> bytes:
        """A directory entry. A value too long for it goes into the file."""
        if isinstance(value, bytes):
            data, count = value, len(value)
        else:
            array = np.asarray(value, _DTYPES[kind])
            data, count = array.tobytes(), array.size // (2 if kind is TagType.RATIONAL else 1)
        return ENTRY.pack(code, kind, count, data if len(data) <= 8 else struct.pack("<Q", self._place(data)))

    def _directory(self, tags: list[bytes], following: int) -> int:
        ordered = b"".join(sorted(tags, key=lambda tag: ENTRY.unpack(tag)[0]))
        return self._place(struct.pack("<Q", len(tags)) + ordered + struct.pack("<Q", following))

    def _place(self, data: bytes) -> int:
        self._file.append(bytes(-self._file.length % 8) + data)
        return self._file.length - len(data)
