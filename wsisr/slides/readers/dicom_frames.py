"""Decodes the frames of a DICOM instance by what their streams say. Its tags often name the wrong colours."""

import struct
from contextlib import suppress
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import pydicom
from pydicom import encaps, uid

from wsisr.geometry import Region, Size
from wsisr.records import Degradation, Pixels
from wsisr.slides import probes
from wsisr.slides.failures import Refusal
from wsisr.slides.files import File
from wsisr.slides.levels import Level
from wsisr.slides.readers import checks, jpeg, loss
from wsisr.slides.readers.pixel_format import ColourModel, PixelFormat

_UNCOMPRESSED = (uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian)
_AS_TAGGED = (*_UNCOMPRESSED, uid.JPEGLSLossless)
"""These say nothing of their colours."""
_JPEG_2000 = (uid.JPEG2000, uid.JPEG2000Lossless, uid.HTJ2K, uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL)
_ITEM_HEADER = 8
_MODELS: dict[str, ColourModel] = {"RGB": "rgb", "YBR_FULL": "ycbcr", "MONOCHROME2": "grey"}


class Frames:
    def __init__(self, path: Path) -> None:
        self._path = path.absolute()
        with path.open("rb") as stream:
            self.header = header = pydicom.dcmread(stream, stop_before_pixels=True)
            self._syntax = header.file_meta.TransferSyntaxUID
            self._start = stream.tell() + (8 if self._syntax == uid.ImplicitVRLittleEndian else 12)
        self.file = File(path)
        size = Size(header.TotalPixelMatrixColumns, header.TotalPixelMatrixRows)
        self.level = Level(size, Size(header.Columns, header.Rows))
        checks.check_size(size)
        checks.check_piece("a frame", self.level.source_chunk, 3)
        self._across = -(-size.width // header.Columns)
        self._in_plane = self._across * -(-size.height // header.Rows)
        self._tagged_rgb = header.PhotometricInterpretation == "RGB"
        self._tagged = _MODELS.get(header.PhotometricInterpretation)
        self._is_raw = self._syntax in _UNCOMPRESSED

    @property
    def is_regular(self) -> bool:
        """Whether all its frames are in this file, row by row, in a coding that is decoded here."""
        header = self.header
        return (
            self._syntax in (uid.JPEGBaseline8Bit, *_JPEG_2000, *(_AS_TAGGED if self._tagged else ()))
            and (header.SamplesPerPixel, header.BitsAllocated) == (1 if self._tagged == "grey" else 3, 8)
            and (header.get("DimensionOrganizationType") == "TILED_FULL" or self._in_plane == 1)
            and "ConcatenationUID" not in header
        )

    @cached_property
    def degradation(self) -> Degradation:
        if not self._syntax.is_encapsulated:
            return Degradation()
        return loss.degradation(self._first_bytes(), tagged_rgb=self._tagged_rgb) or Degradation()

    @property
    def is_mistagged(self) -> bool:
        """Whether OpenSlide, which believes the tag, would give the wrong colours."""
        if self._syntax == uid.JPEGBaseline8Bit and self._tagged != "grey":
            return self._tagged_rgb != (self.degradation.coding == "rgb")
        return self._syntax in _JPEG_2000 and self._pixel_format.model == "ycbcr"

    @cached_property
    def spans(self) -> list[tuple[int, int]]:
        """Where each frame's fragments begin and end."""
        count = int(self.header.get("NumberOfFrames") or 1)
        if self._is_raw:
            step = self.header.SamplesPerPixel * self.level.source_chunk.area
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
        starts = starts or fragments
        if len(starts) > count:  # Each frame is in several fragments, and begins as the first frame does.
            signatures = [self.file.read(start + _ITEM_HEADER, 4) for start in starts]
            starts = [at for at, each in zip(starts, signatures, strict=True) if each == signatures[0]]
        if not fragments or len(starts) != count or count < self._in_plane:
            raise Refusal(f"the file is cut short or damaged: it has {len(starts)} of its {count} frames")
        (length,) = struct.unpack("<I", self.file.read(fragments[-1] + 4, 4))
        if (end := fragments[-1] + _ITEM_HEADER + length) > self.file.size:
            raise Refusal("the file is cut short: its pixel data runs past its end")
        return list(pairwise([*starts, end]))

    def decode(self, plane: int, chunk: Region) -> Pixels:
        return self._pixel_format.to_rgb(self._samples(plane, chunk))

    def _first_bytes(self) -> bytes:
        table = int.from_bytes(self.file.read(self._start + 4, 4), "little")
        first = self._start + 2 * _ITEM_HEADER + table
        return self.file.read(first, max(1, min(loss.HEADER_BYTES, self.file.size - first)))

    @cached_property
    def _pixel_format(self) -> PixelFormat:
        """Of what the decoder gives."""
        if self._syntax in _AS_TAGGED or self._tagged in ("rgb", "grey"):
            return PixelFormat(self._tagged or "rgb")
        # The decoder undoes a transform that the stream names, and takes subsampled chroma for one.
        # If there is neither, the tag is on RGB as well as on Aperio's YCbCr.
        with suppress(Refusal, struct.error, IndexError):
            if self._syntax in _JPEG_2000 and loss.codestream(self._first_bytes()).coding == "rgb":
                pieces = probes.samples(*self.level, partial(self._samples, 0))
                return PixelFormat("ycbcr" if probes.is_ycbcr(pieces) else "rgb")
        return PixelFormat()

    def _samples(self, plane: int, chunk: Region) -> np.ndarray:
        import imagecodecs

        frame = self.level.source_chunk
        shape = (frame.height, frame.width, self.header.SamplesPerPixel)
        index = plane * self._in_plane + chunk.y // frame.height * self._across + chunk.x // frame.width
        start, end = self.spans[index]
        data = self.file.read(start, end - start)
        if self._is_raw:
            samples = np.frombuffer(data, np.uint8)
            by_pixel = samples.reshape(shape[2], -1).T if self.header.get("PlanarConfiguration") else samples
            return by_pixel.reshape(shape)
        data = b"".join(encaps.generate_fragments(data))
        if self._syntax == uid.JPEGBaseline8Bit:
            return jpeg.decode(data, None, frame, tagged_rgb=self._tagged_rgb)
        if self._syntax == uid.JPEGLSLossless:  # With `out`, a header that claims another size fails.
            return np.atleast_3d(imagecodecs.jpegls_decode(data, out=np.empty(shape, np.uint8)))
        loss.check_jpeg_2000(data, frame)
        return np.atleast_3d(imagecodecs.jpeg2k_decode(data))
