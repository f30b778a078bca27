"""PNG, JPEG, WebP and BMP. None of them can be read in pieces, so the first read loads the whole."""

import io
import threading
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageFile

from wsisr.geometry import Region, Size
from wsisr.records import Degradation, Pixels
from wsisr.slides.base import WHITE, Slide, SlideInfo
from wsisr.slides.failures import silence, slide_error
from wsisr.slides.files import Watch, fingerprint
from wsisr.slides.kinds import picture_format
from wsisr.slides.readers import checks, jpeg, loss
from wsisr.slides.readers.grid import check_inside
from wsisr.slides.readers.samples import Samples

silence("PIL")

_TILE = Size(512, 512)
_Turn = Image.Transpose
_EXIF_TURNS = {
    2: _Turn.FLIP_LEFT_RIGHT,
    3: _Turn.ROTATE_180,
    4: _Turn.FLIP_TOP_BOTTOM,
    5: _Turn.TRANSPOSE,
    6: _Turn.ROTATE_270,
    7: _Turn.TRANSVERSE,
    8: _Turn.ROTATE_90,
}
_SIDEWAYS = (_Turn.TRANSPOSE, _Turn.ROTATE_270, _Turn.TRANSVERSE, _Turn.ROTATE_90)


class Picture(Slide):
    def __init__(self, path: Path, scan: int | None) -> None:
        self.path, self._watch = path, Watch([path])
        self._format = picture_format(path)
        self._lock = threading.Lock()
        self._image: Image.Image | None = None
        with self._opened(path) as image, path.open("rb") as stream:
            self._turn = _exif_turn(image)
            order = -1 if self._turn in _SIDEWAYS else 1
            size = Size(*image.size[::order])
            checks.check_size(size)
            # Pillow holds 4 bytes a pixel, and these two decoders need much more besides.
            hungry = self._format == "WebP" or image.info.get("progressive")
            checks.check_piece(f"a {self._format}", size, 8 if hungry else 4)
            checks.check_plane({"T": getattr(image, "n_frames", 1)})
            checks.choose_scan([size], scan)
            self._deep = Samples("grey", 16) if image.mode.startswith("I") else None
            mpp, notices = checks.pixel_size(*_claimed_pixel_size(image)[::order])
            self.info = SlideInfo(
                format=self._format,
                size=size,
                fingerprint=fingerprint([path]),
                tile=_TILE,
                mpp=mpp,
                degradation=loss.degradation(stream.read(loss.HEADER_BYTES)) or Degradation(),
                icc=checks.rgb_profile(image.info.get("icc_profile")),
                notices=notices + (self._deep.notices if self._deep else ()),
            )

    def read(self, region: Region) -> Pixels:
        check_inside(region, self.info.size)
        image = self._loaded()
        pixels = np.empty((region.height, region.width, 3), np.uint8)
        for cell in region.cells(_TILE):
            part = cell.clipped(region)
            pixels[part.within(region)] = self._to_rgb(image.crop((part.x, part.y, part.right, part.bottom)))
        return pixels

    def close(self) -> None:
        self._image = None

    def _opened(self, source: Path | io.BytesIO) -> ImageFile.ImageFile:
        # Image.open would apply Pillow's own limit on size, which is a global setting.
        name = self._format if self._format == "WebP" else self._format.title()
        return getattr(import_module(f"PIL.{name}ImagePlugin"), f"{name}ImageFile")(source)

    def _loaded(self) -> Image.Image:
        with self._lock:
            if self._image is None:
                try:
                    image = self._decoded()
                except Exception as error:  # Not a corrupt tile: there is no rest to go on with.
                    raise slide_error(self.path, error) from error
                self._image = image if self._turn is None else image.transpose(self._turn)
            return self._image

    def _decoded(self) -> Image.Image:
        if self._format == "PNG":
            with self._opened(self.path) as image:
                image.verify()  # Loading skips the checksums of the pixel data.
        with self._opened(self.path) as image:
            image.load()
        if self._format == "JPEG":
            last = np.atleast_1d(np.array(image.getpixel((-1, -1)))).tolist()
            jpeg.check_whole(self.path.read_bytes(), last, self._draft)
        return image

    def _draft(self, data: bytes) -> np.ndarray:
        with self._opened(io.BytesIO(data)) as image:
            image.draft(None, (1, 1))
            return np.asarray(image)

    def _to_rgb(self, image: Image.Image) -> Pixels:
        if self._deep:
            samples = np.atleast_3d(np.asarray(image))
            return np.where(samples == image.info.get("transparency", -1), WHITE, self._deep.to_rgb(samples))
        if image.has_transparency_data:
            return Samples(alpha="straight").to_rgb(np.asarray(image.convert("RGBA")))
        return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def _exif_turn(image: Image.Image) -> Image.Transpose | None:
    # Image.getexif would decode a whole PNG to look for EXIF after its pixels.
    with suppress(Exception):  # Viewers, too, show a picture whose EXIF is damaged as it is stored.
        exif = Image.Exif()
        exif.load(image.info.get("exif", b""))
        return _EXIF_TURNS.get(exif.get(ExifTags.Base.Orientation, 1))
    return None


def _claimed_pixel_size(image: Image.Image) -> list[float | None]:
    """Nearly every picture has an editor's default resolution, which is not worth a notice."""
    lengths = [checks.MICROMETRES_PER_INCH / float(dpi) for dpi in image.info.get("dpi", ()) if dpi > 1]
    if len(lengths) != 2 or any(map(checks.is_print_resolution, lengths)):
        return [None, None]
    return [*lengths]
