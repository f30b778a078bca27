"""PNG, JPEG, WebP and BMP. None of them can be read in pieces, so the first read loads the whole.

Pillow reads the header, since libvips takes a PNG's bare aspect ratio for a resolution and misses animations.
"""

from contextlib import suppress
from importlib import import_module
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pyvips
from PIL import ExifTags, Image, ImageFile

from wsisr.caching import Cache
from wsisr.geometry import Region, Size
from wsisr.records import Degradation, Pixels
from wsisr.slides.base import Slide, SlideInfo
from wsisr.slides.failures import Refusal, slide_error
from wsisr.slides.files import FileStamps, fingerprint
from wsisr.slides.kinds import picture_format
from wsisr.slides.levels import Level
from wsisr.slides.probes import depth_of
from wsisr.slides.readers import checks, jpeg, loss
from wsisr.slides.readers.icc import rgb_profile
from wsisr.slides.readers.pixel_format import PixelFormat
from wsisr.slides.upright import TURNS, turned
from wsisr.slides.vips import forget_operations, to_array

_CHUNK = Size(512, 512)
_EXIF_TAGS = ("Orientation", "XResolution", "YResolution", "ResolutionUnit")
_EXIF_UNITS_PER_INCH = {2: 1, 3: 2.54}


class Picture(Slide):
    def __init__(self, path: Path, scan: int | None) -> None:
        self.path, self._file, self.stamps = path, path.absolute(), FileStamps([path])
        self._format = picture_format(path)
        self._loaded: Cache[Path, Pixels] = Cache(1)
        with self._opened() as image, path.open("rb") as stream:
            exif = _exif(image)
            self._turn = TURNS.get(exif.get("Orientation", 1), "")
            order = -1 if "t" in self._turn else 1
            size = Size(*image.size[::order])
            checks.check_size(size)
            # These two decoders need much more memory than the pixels.
            hungry = self._format == "WebP" or image.info.get("progressive")
            checks.check_piece(f"a {self._format}", size, 8 if hungry else 4)
            checks.check_plane({"T": getattr(image, "n_frames", 1)})
            checks.choose_scan([size], scan)
            mpp, notices = checks.pixel_size(*_claimed_pixel_size(image, exif)[::order])
            self._icc = image.info.get("icc_profile")
            self.levels = [Level(size, _CHUNK)]
            self.info = SlideInfo(
                format=self._format,
                size=size,
                fingerprint=fingerprint([path]),
                source_chunk=_CHUNK,
                mpp=mpp,
                degradation=loss.degradation(stream.read(loss.HEADER_BYTES)) or Degradation(),
                icc=rgb_profile(self._icc),
                notices=notices + PixelFormat(bits=16 if image.mode.startswith("I") else 8).notices,
            )

    def close(self) -> None:
        self._loaded.clear()

    def _read(self, region: Region, level: int) -> Pixels:
        return self._loaded.get(self._file, self._load)[region.within(self.bounds)].copy()

    def _opened(self) -> ImageFile.ImageFile:
        # Image.open would apply Pillow's own limit on size, which is a global setting.
        name = self._format if self._format == "WebP" else self._format.title()
        return getattr(import_module(f"PIL.{name}ImagePlugin"), f"{name}ImageFile")(self._file)

    def _load(self, file: Path) -> Pixels:
        try:
            # libvips has no BMP, and starts threads for WebP.
            pixels = (
                self._by_pillow() if self._format in ("BMP", "WebP") else self._by_vips(file.read_bytes())
            )
        except Exception as error:  # Not a corrupt tile: there is no rest to go on with.
            raise slide_error(self.path, error) from error
        return turned(pixels, self._turn)

    def _by_pillow(self) -> Pixels:
        with self._opened() as image:
            alpha = image.has_transparency_data
            samples = np.asarray(image.convert("RGBA" if alpha else "RGB"))
        return PixelFormat(alpha="straight" if alpha else None).to_rgb(samples)

    def _by_vips(self, data: bytes) -> Pixels:
        def loaded(stream: bytes) -> pyvips.Image:
            # Failing on warnings would refuse the stray bytes that many cameras leave in a sound JPEG.
            source = pyvips.Source.new_from_memory(stream)
            return pyvips.Image.new_from_source(source, "", access="sequential", fail_on="error")

        try:
            samples = to_array(image := loaded(data))
            if self._format == "JPEG":
                jpeg.check_whole(data, samples[-1, -1].tolist(), lambda stream: to_array(loaded(stream)))
        except pyvips.Error as error:  # Its text can be empty, or be about another thread's file.
            raise Refusal(f"the {self._format} data is damaged or cut short") from error
        finally:
            forget_operations()
        bits, alpha = (
            8 if samples.itemsize == 1 else depth_of([samples[..., : 3 if image.bands > 2 else 1]]),
            image.hasalpha(),
        )
        if image.interpretation == "cmyk":
            return PixelFormat("cmyk", icc=self._icc).to_rgb(samples)
        return PixelFormat("rgb" if image.bands > 2 else "grey", bits, "straight" if alpha else None).to_rgb(
            samples
        )


def _exif(image: Image.Image) -> dict[str, Any]:
    # Image.getexif would decode a whole PNG to look for EXIF after its pixels.
    with suppress(Exception):  # Viewers, too, show a picture whose EXIF is damaged as it is stored.
        exif = Image.Exif()
        exif.load(image.info.get("exif", b""))
        return {name: exif[ExifTags.Base[name]] for name in _EXIF_TAGS if ExifTags.Base[name] in exif}
    return {}


def _claimed_pixel_size(image: Image.Image, exif: dict[str, Any]) -> list[float | None]:
    """Nearly every picture has an editor's default resolution, which is not worth a notice."""
    dpis = image.info.get("dpi", ())
    if image.format in ("JPEG", "WEBP") and not image.info.get("jfif_unit"):
        # Pillow would take EXIF's X for both axes and a bare ratio for inches, and none from a WebP.
        scale = _EXIF_UNITS_PER_INCH.get(exif.get("ResolutionUnit", 2), 0)
        stated = (exif.get(f"{axis}Resolution") for axis in "XY")
        dpis = [float(each) * scale for each in stated if isinstance(each, Real)]
    lengths = [checks.MICROMETRES_PER_INCH / float(dpi) for dpi in dpis if dpi > 1]
    if len(lengths) != 2 or any(map(checks.is_print_resolution, lengths)):
        return [None, None]
    return [*lengths]
