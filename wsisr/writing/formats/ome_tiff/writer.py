"""Writes a pyramidal BigTIFF OME-TIFF: the tiles as they come, then the directories.

Reduced levels are SubIFDs, which is where Bio-Formats looks. OpenSlide looks only along the top-level chain,
so that holds a copy of each of their directories, which points at the same tiles.
"""

from __future__ import annotations

import struct
from collections.abc import Iterable, Sequence
from enum import IntEnum
from fractions import Fraction
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from wsisr.writing.appender import Appender
from wsisr.writing.formats.base import TILE, ImageSpec, ImageWriter, TileEntry
from wsisr.writing.formats.ome_tiff.xml import SOFTWARE, ome_xml

HEADER = struct.Struct("<2sHHHQ")
ENTRY = struct.Struct("<HHQ8s")


class Kind(IntEnum):
    ASCII = 2
    SHORT = 3
    LONG = 4
    RATIONAL = 5
    UNDEFINED = 7
    LONG8 = 16
    IFD8 = 18


_DTYPES = {Kind.SHORT: "<u2", Kind.LONG: "<u4", Kind.RATIONAL: "<u4", Kind.LONG8: "<u8", Kind.IFD8: "<u8"}


class TiffWriter(ImageWriter):
    def __init__(self, path: Path, spec: ImageSpec, written: Sequence[TileEntry]) -> None:
        super().__init__(path, spec, written)
        self._file = Appender(path, HEADER.size + sum(entry.length for entry in written))

    def add(self, entry: TileEntry, data: bytes) -> None:
        self._file.append(data)

    def sync(self) -> None:
        self._file.sync()

    def close(self) -> None:
        self._file.close()

    def finish(self, entries: Iterable[TileEntry]) -> None:
        tables = [np.zeros((2, *size.reduced(TILE)[::-1]), np.uint64) for size in self.spec.levels]
        offset = HEADER.size
        for entry in entries:
            tables[entry.level][:, entry.row, entry.column] = offset, entry.length
            offset += entry.length
        first, *reduced = (self._level_tags(level, *table) for level, table in enumerate(tables))
        first += [self._tag(270, Kind.ASCII, ome_xml(self.spec) + b"\0")]  # ImageDescription
        first += [self._tag(305, Kind.ASCII, SOFTWARE.encode() + b"\0")]
        if self.spec.icc:
            first.append(self._tag(34675, Kind.UNDEFINED, self.spec.icc))
        following = 0
        if reduced:
            first.append(self._tag(330, Kind.IFD8, [self._directory(tags, 0) for tags in reduced]))  # SubIFDs
        for tags in reversed(reduced if self.spec.layout == "tiff" else []):
            following = self._directory(tags, following)
        self._file.write_at(0, HEADER.pack(b"II", 43, 8, 0, self._directory(first, following)))
        self._file.sync()

    def _level_tags(self, level: int, offsets: ArrayLike, lengths: ArrayLike) -> list[bytes]:
        size, compression = self.spec.levels[level], self.spec.compression
        tags: list[tuple[int, Kind, ArrayLike]] = [
            (254, Kind.LONG, int(level > 0)),  # NewSubfileType
            (256, Kind.LONG, size.width),
            (257, Kind.LONG, size.height),
            (258, Kind.SHORT, [8, 8, 8]),  # BitsPerSample
            (259, Kind.SHORT, 8 if compression == "deflate" else 7),
            (262, Kind.SHORT, 6 if compression == "jpeg" else 2),  # Photometric: YCbCr or RGB
            (277, Kind.SHORT, 3),  # SamplesPerPixel
            (284, Kind.SHORT, 1),  # PlanarConfiguration
            (322, Kind.LONG, TILE),
            (323, Kind.LONG, TILE),
            (324, Kind.LONG8, offsets),
            (325, Kind.LONG8, lengths),
        ]
        if compression == "deflate":
            tags.append((317, Kind.SHORT, 2))  # Predictor
        if compression == "jpeg":
            tags.append((530, Kind.SHORT, [2, 2]))  # YCbCrSubSampling
            tags.append(
                (532, Kind.RATIONAL, [0, 1, 255, 1, 128, 1, 255, 1, 128, 1, 255, 1])
            )  # ReferenceBlackWhite
        for code, mpp in zip((282, 283), self.spec.mpp or (), strict=False):  # Pixels per centimetre
            density = Fraction(1e4 / (mpp * 2**level)).limit_denominator(2000)
            tags.append((code, Kind.RATIONAL, density.as_integer_ratio()))
        tags.append((296, Kind.SHORT, 3 if self.spec.mpp else 1))  # ResolutionUnit
        return [self._tag(*tag) for tag in tags]

    def _tag(self, code: int, kind: Kind, value: ArrayLike | bytes) -> bytes:
        """A directory entry. A value too long for it goes into the file."""
        if isinstance(value, bytes):
            data, count = value, len(value)
        else:
            array = np.asarray(value, _DTYPES[kind])
            data, count = array.tobytes(), array.size // (2 if kind is Kind.RATIONAL else 1)
        return ENTRY.pack(code, kind, count, data if len(data) <= 8 else struct.pack("<Q", self._place(data)))

    def _directory(self, tags: list[bytes], following: int) -> int:
        ordered = b"".join(sorted(tags, key=lambda tag: ENTRY.unpack(tag)[0]))
        return self._place(struct.pack("<Q", len(tags)) + ordered + struct.pack("<Q", following))

    def _place(self, data: bytes) -> int:
        self._file.append(bytes(-self._file.length % 8) + data)
        return self._file.length - len(data)
