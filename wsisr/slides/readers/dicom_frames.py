"""Decodes the frames of a DICOM instance by what their streams say. Its tags often name the wrong colours."""

import struct
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import numpy as np
import pydicom
from pydicom import encaps, uid

from wsisr.geometry import Region, Size
from wsisr.records import Degradation, Pixels
from wsisr.slides.failures import Refusal
from wsisr.slides.files import File
from wsisr.slides.levels import Level
from wsisr.slides.readers import checks, jpeg, loss
from wsisr.slides.readers.pixel_format import PixelFormat

_JPEG_2000 = (uid.JPEG2000, uid.JPEG2000Lossless, uid.HTJ2K, uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL)
_PIXEL_DATA_HEADER, _ITEM_HEADER = 12, 8


class Frames:
    def __init__(self, path: Path) -> None:
        self._path = path.absolute()
        with path.open("rb") as stream:
            self.header = header = pydicom.dcmread(stream, stop_before_pixels=True)
            self._start = stream.tell() + _PIXEL_DATA_HEADER
        self.file, self._syntax = File(path), header.file_meta.TransferSyntaxUID
        size = Size(header.TotalPixelMatrixColumns, header.TotalPixelMatrixRows)
        self.level = Level(size, Size(header.Columns, header.Rows))
        checks.check_size(size)
        checks.check_piece("a frame", self.level.source_chunk, 3)
        self._across = -(-size.width // header.Columns)
        self._in_plane = self._across * -(-size.height // header.Rows)
        self._tagged_rgb = header.PhotometricInterpretation == "RGB"
        self._is_raw = self._syntax == uid.ExplicitVRLittleEndian and self._tagged_rgb

    @property
    def is_regular(self) -> bool:
        """Whether all its frames are in this file, row by row, in a coding that is decoded here."""
        header = self.header
        return (
            (self._syntax in (uid.JPEGBaseline8Bit, *_JPEG_2000) or self._is_raw)
            and (header.SamplesPerPixel, header.BitsAllocated) == (3, 8)
            and (header.get("DimensionOrganizationType") == "TILED_FULL" or self._in_plane == 1)
            and "ConcatenationUID" not in header
        )

    @cached_property
    def degradation(self) -> Degradation:
        if not self._syntax.is_encapsulated:
            return Degradation()
        table = int.from_bytes(self.file.read(self._start + 4, 4), "little")
        first = self._start + 2 * _ITEM_HEADER + table
        data = self.file.read(first, max(1, min(loss.HEADER_BYTES, self.file.size - first)))
        return loss.degradation(data, tagged_rgb=self._tagged_rgb) or Degradation()

    @property
    def is_mistagged(self) -> bool:
        return self._syntax == uid.JPEGBaseline8Bit and self._tagged_rgb != (self.degradation.coding == "rgb")

    @cached_property
    def spans(self) -> list[tuple[int, int]]:
        """Where each frame's fragments begin and end."""
        count = int(self.header.get("NumberOfFrames") or 1)
        if self._is_raw:
            step = 3 * self.level.source_chunk.area
            self.file.read(self._start + count * step - 1, 1)  # It fails if the file is cut short.
            return list(pairwise(range(self._start, self._start + count * step + 1, step)))
        with self._path.open("rb") as stream:
            stream.seek(self._start)
            listed = encaps.parse_basic_offsets(stream)
            if table := self.header.get("ExtendedOffsetTable"):
                listed = np.frombuffer(table, "<u8").tolist()
            starts = [stream.tell() + offset for offset in listed]
            # With no table, the fragments have to be walked. Otherwise only the last frame's are.
            stream.seek(starts[-1] if starts else stream.tell())
            fragments = encaps.parse_fragments(stream)[1]
        starts = starts or fragments[: 1 if count == 1 else None]
        if not fragments or len(starts) != count or count < self._in_plane:
            raise Refusal(f"the file is cut short or damaged: it has {len(starts)} of its {count} frames")
        (length,) = struct.unpack("<I", self.file.read(fragments[-1] + 4, 4))
        if (end := fragments[-1] + _ITEM_HEADER + length) > self.file.size:
            raise Refusal("the file is cut short: its pixel data runs past its end")
        return list(pairwise([*starts, end]))

    def decode(self, plane: int, chunk: Region) -> Pixels:
        import imagecodecs

        frame = self.level.source_chunk
        index = plane * self._in_plane + chunk.y // frame.height * self._across + chunk.x // frame.width
        start, end = self.spans[index]
        data = self.file.read(start, end - start)
        if self._is_raw:
            samples = np.frombuffer(data, np.uint8)
            by_pixel = samples.reshape(3, -1).T if self.header.get("PlanarConfiguration") else samples
            return by_pixel.reshape(frame.height, frame.width, 3)
        data = b"".join(encaps.generate_fragments(data))
        if self._syntax == uid.JPEGBaseline8Bit:
            return jpeg.decode(data, None, frame, tagged_rgb=self._tagged_rgb)
        loss.check_jpeg_2000(data, frame)
        # The decoder undoes a transform that the stream names, and takes subsampled chroma for one.
        is_converted = self.header.PhotometricInterpretation.startswith("YBR_FULL")
        is_ycbcr = is_converted and loss.codestream(data).coding == "rgb"
        return PixelFormat("ycbcr" if is_ycbcr else "rgb").to_rgb(imagecodecs.jpeg2k_decode(data))
