"""Decodes a TIFF's tiles and strips straight from the file, with no lock and without the GIL."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, TIFF, TiffFrame, TiffPage

from wsisr.geometry import Region, Size
from wsisr.records import Degradation, Pixels
from wsisr.slides import probes
from wsisr.slides.failures import Refusal
from wsisr.slides.files import File
from wsisr.slides.readers import checks, jpeg, loss
from wsisr.slides.readers.pixel_format import COLOUR_SAMPLES, Alpha, ColourModel, PixelFormat, check_type
from wsisr.slides.regions import WHITE

_JPEG = (COMPRESSION.JPEG, COMPRESSION.ALT_JPEG, COMPRESSION.JPEG_LOSSY)
_JPEG_2000 = (33003, 33004, 33005, 34712)
_MAYBE_YCBCR = (33003, 33004)
"""Aperio and libvips convert to YCbCr first, and no tag or stream says so. Others store RGB."""
_MODELS: dict[int, ColourModel] = {
    PHOTOMETRIC.MINISWHITE: "inverted grey",
    PHOTOMETRIC.MINISBLACK: "grey",
    PHOTOMETRIC.RGB: "rgb",
    PHOTOMETRIC.PALETTE: "palette",
    PHOTOMETRIC.SEPARATED: "cmyk",
    PHOTOMETRIC.YCBCR: "ycbcr",
}
_ALPHAS: dict[int, Alpha] = {EXTRASAMPLE.ASSOCALPHA: "premultiplied", EXTRASAMPLE.UNASSALPHA: "straight"}
_RAW_CHUNK = Size(2048, 128)
"""Uncompressed strips can be cut anywhere. A wide chunk needs few reads, one for each row."""


def degradation(file: File, page: TiffPage) -> Degradation:
    """Judged from the first tiles that are not empty."""
    if page.jpegheader:  # NDPI is one long JPEG, whose header tifffile keeps apart from the pieces.
        return jpeg.degradation(page.jpegheader)
    tagged_rgb = page.photometric == PHOTOMETRIC.RGB
    if page.compression in TIFF.IMAGE_COMPRESSIONS:
        spans = (span for span in zip(page.dataoffsets, page.databytecounts, strict=False) if all(span))
        for _, (offset, count) in zip(range(8), spans, strict=False):
            data = file.read(offset, min(count, loss.HEADER_BYTES))
            if found := loss.degradation(data, page.jpegtables, tagged_rgb=tagged_rgb):
                is_aperios = page.is_svs and page.compression == COMPRESSION.APERIO_JP2000_YCBC
                is_converted = is_aperios and found.coding == "rgb"
                return replace(found, coding="ycbcr") if is_converted else found
    return Degradation()


class TiffPixels:
    """One resolution of an image: a single page, or one page each for red, green and blue."""

    def __init__(self, file: File, pages: Sequence[TiffPage | TiffFrame]) -> None:
        page = pages[0].keyframe
        assert page is not None
        self._file, self._page = file, page
        self.size = Size(page.imagewidth, page.imagelength)
        checks.check_size(self.size)
        check_type(page.dtype)
        if page.compression == COMPRESSION.OJPEG or page.compression not in TIFF.DECOMPRESSORS:
            name = getattr(page.compression, "name", page.compression)
            raise Refusal(f"its TIFF compression ({name}) is not supported")
        separate = page.samplesperpixel if page.planarconfig == PLANARCONFIG.SEPARATE else 1
        self._interleaved = page.samplesperpixel // separate
        self._stored = np.dtype(page.dtype).newbyteorder(page.parent.byteorder)
        self._piece = Size(self.size.width, page.rowsperstrip)
        if page.is_tiled:
            self._piece = Size(page.tilewidth, page.tilelength)
        raw = (
            not page.is_tiled
            and (page.compression, page.predictor, page.fillorder) == (COMPRESSION.NONE, 1, 1)
            and page.bitspersample in (8, 16)
        )
        large = self._piece.area > _RAW_CHUNK.area or self._piece.width > _RAW_CHUNK.width
        self.source_chunk = _RAW_CHUNK if raw and large else self._piece
        depth = max(3, len(pages) * page.samplesperpixel * self._stored.itemsize)
        checks.check_piece("a tile" if page.is_tiled else "a strip", self.source_chunk, depth)
        self._across = -(-self.size.width // self._piece.width)
        count = self._across * -(-self.size.height // self._piece.height)
        self._planes = [plane for each in pages for plane in _spans(each, separate, count, file.size)]
        self.assumes_rgb = (
            page.photometric == PHOTOMETRIC.MINISBLACK and page.shaped[0] * page.shaped[-1] == 3
        )
        self.assumes_rgb &= page.bitspersample == 8 and not any(page.extrasamples)
        self._decompress = page.decode
        self.pixel_format = self._described(len(pages))

    @property
    def has_sound_levels(self) -> bool:
        """libvips makes a JPEG 2000 pyramid's levels from tiles that it has already converted to YCbCr."""
        return (self._page.compression, self.pixel_format.model) != (COMPRESSION.JPEG_2000_LOSSY, "ycbcr")

    def depth(self, claimed: int | None) -> int:
        """The bits that its samples really use."""
        colours = COLOUR_SAMPLES[self.pixel_format.model]
        if self._page.bitspersample != 16 or self.pixel_format.model not in ("rgb", "grey"):
            return self._page.bitspersample
        pieces = probes.samples(self.size, self.source_chunk, self._samples)
        return probes.depth_of((piece[..., :colours] for piece in pieces), claimed)

    def decode(self, chunk: Region) -> Pixels:
        if (samples := self._samples(chunk)) is None:
            return np.broadcast_to(np.uint8(WHITE), (chunk.height, chunk.width, 3))
        return self.pixel_format.to_rgb(samples)

    def _samples(self, chunk: Region) -> np.ndarray | None:
        read = self._piece_of if self.source_chunk == self._piece else self._rows_of
        planes = [read(spans, chunk) for spans in self._planes]
        present = [plane for plane in planes if plane is not None]
        if not present:
            return None
        if len(present) < len(planes):
            raise Refusal("one of its colour planes is missing")
        samples = present[0] if len(present) == 1 else np.concatenate(present, axis=2)
        if samples.shape[2] != len(planes) * self._interleaved:
            raise Refusal(f"it has {samples.shape[2]} samples a pixel")
        return samples

    def _piece_of(self, spans: np.ndarray, chunk: Region) -> np.ndarray | None:
        page = self._page
        index = chunk.y // self._piece.height * self._across + chunk.x // self._piece.width
        offset, count = spans[index].tolist()
        if not count:
            return None
        data = self._file.read(offset, count)
        # Some writers pad a last or only strip to a whole number of blocks.
        largest = Size(self._piece.width + 15, self._piece.height + 15)
        if page.compression in _JPEG and not page.jpegheader:
            return jpeg.decode(data, page.jpegtables, largest, tagged_rgb=page.photometric == PHOTOMETRIC.RGB)
        if page.compression in _JPEG_2000:
            loss.check_jpeg_2000(data, largest)
        samples = self._decompress(data, index, jpegheader=page.jpegheader)[0]
        return None if samples is None else samples[0]

    def _rows_of(self, spans: np.ndarray, chunk: Region) -> np.ndarray:
        step = self._interleaved * self._stored.itemsize
        rows = []
        for y in range(chunk.y, chunk.bottom):
            offset, count = spans[y // self._piece.height].tolist()
            start, length = (y % self._piece.height * self.size.width + chunk.x) * step, chunk.width * step
            if 0 < count < start + length:
                raise Refusal("its strip is cut short")
            rows.append(self._file.read(offset + start, length) if count else b"\xff" * length)
        return np.frombuffer(b"".join(rows), self._stored).reshape(chunk.height, chunk.width, -1)

    def _described(self, pages: int) -> PixelFormat:
        page = self._page
        found = PixelFormat(bits=page.bitspersample)
        if pages > 1 or self.assumes_rgb:
            return found
        if (model := _MODELS.get(page.photometric)) is None:
            name = getattr(page.photometric, "name", page.photometric)
            raise Refusal(f"its colour space ({name}) is not supported; {checks.SUPPORTED}")
        if model == "ycbcr" or (model == "rgb" and page.compression in _MAYBE_YCBCR):
            model = "rgb" if self._decodes_to_rgb() else "ycbcr"
        alpha = _ALPHAS.get(page.extrasamples[0]) if page.extrasamples else None
        spare = page.samplesperpixel - COLOUR_SAMPLES[model]
        if spare < 0:
            raise Refusal(f"its header claims {model} colour in {page.samplesperpixel} samples a pixel")
        if spare > (1 if alpha or model == "rgb" else 0):
            checks.check_plane({"C": page.samplesperpixel})
        palette = None
        if model == "palette":
            table = np.asarray(page.colormap).T
            palette = (table >> 8 if table.max() > 255 else table).astype(np.uint8)
        found = replace(found, codes=_ycbcr_codes(page)) if model == "ycbcr" else found
        return replace(
            found, model=model, alpha=alpha if spare else None, palette=palette, icc=page.iccprofile
        )

    def _decodes_to_rgb(self) -> bool:
        """Whether a page that may be YCbCr comes out of its codec as RGB."""
        page = self._page
        if page.compression in TIFF.IMAGE_COMPRESSIONS and page.compression not in _JPEG:
            return not probes.is_ycbcr(probes.samples(self.size, self.source_chunk, self._samples))
        if len(self._planes) > 1:
            # Bio-Formats tags planes of red, green and blue as YCbCr, and each plane's stream is only grey.
            return page.parent.is_ome or "Bio-Formats" in page.parent.pages.first.software
        if page.compression not in _JPEG and math.prod(page.subsampling or (1,)) > 1:
            raise Refusal("subsampled YCbCr is supported only with JPEG compression")
        return page.compression in _JPEG


def _ycbcr_codes(page: TiffPage) -> np.ndarray | None:
    """Its ReferenceBlackWhite, if that leaves headroom. RGB's values, which some put there, do not count."""
    fractions = np.array(page.tags.valueof("ReferenceBlackWhite", ()), float)
    if fractions.shape != (12,) or not fractions[1::2].all():
        return None
    codes = (fractions[::2] / fractions[1::2]).reshape(3, 2)
    is_sound = (codes[1:, 0] == 128).all() and (codes[:, 0] < codes[:, 1]).all() and codes.max() <= 255
    return codes if is_sound and np.ptp(codes[0]) < 255 else None


def _spans(page: TiffPage | TiffFrame, planes: int, count: int, file_size: int) -> np.ndarray:
    """The offset and length of each piece of each plane."""
    listed = min(len(page.dataoffsets), len(page.databytecounts))
    if listed != planes * count:
        raise Refusal(f"its header lists {listed} tiles or strips where its size needs {planes * count}")
    spans = np.array([page.dataoffsets, page.databytecounts], np.uint64).T
    used = spans[spans[:, 1] > 0]
    if used.size and max(used.max(), used.sum(axis=1).max()) > file_size:
        raise Refusal("the file is cut short: its pixel data runs past its end")
    return spans.reshape(planes, count, 2)
