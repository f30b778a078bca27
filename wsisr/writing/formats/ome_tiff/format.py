"""OME-TIFF as an output format. Its three codings are those that every reader shows in the right colours."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from wsisr.records import LOSSLESS, SIGNATURE, Pixels
from wsisr.slides import SlideInfo
from wsisr.slides.kinds import head
from wsisr.writing.formats.base import ChunkEntry, ImageSpec, OutputFormat, Storage
from wsisr.writing.formats.ome_tiff import jpeg
from wsisr.writing.formats.ome_tiff.omexml import metadata_of
from wsisr.writing.formats.ome_tiff.writer import HEADER, MAGIC, TiffWriter
from wsisr.writing.options import USUAL_QUALITY, WriteOptions


class OmeTiff(OutputFormat):
    title = "OME-TIFF"
    endings = (".ome.tiff", ".ome.tif")
    header_bytes = HEADER.size

    def storage(self, info: SlideInfo, options: WriteOptions) -> Storage:
        layout, compression = "tiff-subifds" if options.subifds_only else "tiff", options.compression
        is_lossy = info.degradation.quality < LOSSLESS or info.degradation.coding == "subsampled"
        if options.follows_source and is_lossy:
            compression, steps = jpeg.suited_to(info.degradation)
            return Storage(layout, compression, steps=steps)
        if compression == "auto":  # With the usual tables, 4:2:0 would cancel the gain on full-chroma input.
            compression = "jpeg" if info.degradation.coding == "subsampled" else "jpeg-rgb"
        return Storage(
            layout, compression, None if compression == "deflate" else options.quality or USUAL_QUALITY
        )

    def encode(self, chunks: Pixels, storage: Storage, enlarged: bool = True) -> list[bytes]:
        rgb = storage.compression == "jpeg-rgb"
        if storage.steps:
            step, rows = storage.steps[not enlarged], max(1, jpeg.TOGETHER // chunks.shape[1])
            groups = (chunks[first : first + rows] for first in range(0, len(chunks), rows))
            return [data for group in groups for data in jpeg.of_step(group, step, rgb)]
        if storage.quality:
            return [jpeg.of_quality(chunk, storage.quality, rgb) for row in chunks for chunk in row]
        return [_deflated(chunk) for row in chunks for chunk in row]

    def open(self, path: Path, spec: ImageSpec, committed: Sequence[ChunkEntry]) -> TiffWriter:
        return TiffWriter(path, spec, committed)

    def metadata(self, path: Path) -> dict[str, Any] | None:
        with suppress(Exception):  # It may be any text at all.
            return metadata_of(_text_tag(path, "description")) or None
        return None

    def wrote(self, path: Path) -> bool:
        return _text_tag(path, "software").startswith(SIGNATURE)

    def is_wreck(self, path: Path) -> bool:
        start = head(path, len(MAGIC)) if path.is_file() else None
        return start in (b"", MAGIC, bytes(len(MAGIC))) and (self.wrote(path) or not _text_tag(path, "shape"))


def _deflated(chunk: Pixels) -> bytes:
    import imagecodecs

    differences = np.empty(chunk.shape, np.uint8)
    differences[:, 0] = chunk[:, 0]
    np.subtract(chunk[:, 1:], chunk[:, :-1], out=differences[:, 1:])
    return bytes(imagecodecs.deflate_encode(differences.ravel().data, level=1))


def _text_tag(path: Path, name: str) -> str:
    from tifffile import TiffFile

    if path.is_file():  # Opening a pipe would wait for ever.
        with suppress(Exception), TiffFile(path) as tiff:  # It may be any file at all.
            return str(getattr(tiff.pages.first, name))
    return ""
