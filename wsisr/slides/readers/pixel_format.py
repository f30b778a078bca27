"""The one conversion from a file's samples to 8-bit RGB."""

import io
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import numpy as np

from wsisr.records import Pixels
from wsisr.slides.failures import Refusal
from wsisr.slides.regions import WHITE

if TYPE_CHECKING:
    from PIL.ImageCms import ImageCmsTransform

ColourModel = Literal["rgb", "ycbcr", "cmyk", "grey", "inverted grey", "palette"]
Alpha = Literal["straight", "premultiplied"]

COLOUR_SAMPLES: dict[ColourModel, int] = {
    "rgb": 3,
    "ycbcr": 3,
    "cmyk": 4,
    "grey": 1,
    "inverted grey": 1,
    "palette": 1,
}

_BAND_PIXELS = 1 << 20


def check_type(dtype: np.dtype[np.generic] | None) -> None:
    if dtype is None or dtype.kind not in "ub" or dtype.itemsize > 2:
        name = "of an unknown type" if dtype is None else dtype.name
        raise Refusal(f"its samples are {name}; wsisr reads unsigned integers of up to 16 bits")


@dataclass(frozen=True)
class PixelFormat:
    """What the numbers of a pixel mean. Alpha, if any, follows the colour."""

    model: ColourModel = "rgb"
    bits: int = 8
    alpha: Alpha | None = None
    palette: np.ndarray | None = None
    background: tuple[int, ...] = (WHITE, WHITE, WHITE)
    icc: bytes | None = None
    """The file's profile, which says what CMYK inks look like."""
    codes: np.ndarray | None = None
    """Y, Cb and Cr × the samples that stand for none and for all of it, if not the usual ones."""

    @property
    def notices(self) -> tuple[str, ...]:
        return (f"{self.bits}-bit samples are scaled to 8 bits",) if self.bits > 8 else ()

    def to_rgb(self, samples: np.ndarray) -> Pixels:
        """From height × width × samples."""
        if self.model == "rgb" and self.bits == 8 and samples.dtype == np.uint8 and not self.alpha:
            return samples[..., :3]
        # In bands, because the arithmetic takes several times the memory of its result.
        pixels = np.empty((*samples.shape[:2], 3), np.uint8)
        rows = max(1, _BAND_PIXELS // samples.shape[1])
        for y in range(0, len(samples), rows):
            pixels[y : y + rows] = self._converted(samples[y : y + rows])
        return pixels

    def _converted(self, samples: np.ndarray) -> np.ndarray:
        count = COLOUR_SAMPLES[self.model]
        if self.palette is not None:
            colour = self.palette.take(samples[..., 0], axis=0)
        else:
            colour = self._scaled(samples[..., :count])
        if self.codes is not None:
            none, full = self.codes.T
            stretched = (colour - none) * (255, 127, 127) / (full - none) + (0, 128, 128)
            colour = stretched.round().clip(0, 255).astype(np.uint8)
        if self.model == "inverted grey":
            colour = WHITE - colour
        elif self.model in ("cmyk", "ycbcr"):
            from PIL import Image

            mode = "CMYK" if self.model == "cmyk" else "YCbCr"
            image = Image.frombytes(mode, colour.shape[1::-1], colour.tobytes())
            colour = np.asarray(self._from_inks.apply(image) if self._from_inks else image.convert("RGB"))
        if not self.alpha:
            return colour
        alpha = self._scaled(samples[..., count : count + 1])
        if alpha.min() == 255:
            return colour
        weight = alpha.astype(np.uint32) if self.alpha == "straight" else np.uint32(255)
        blend = colour * weight + (255 - alpha) * np.array(self.background, np.uint32)
        return np.minimum((blend + 127) // 255, WHITE)

    @cached_property
    def _from_inks(self) -> ImageCmsTransform | None:
        from PIL import ImageCms

        with suppress(OSError, ImageCms.PyCMSError):  # A damaged profile counts as none.
            if self.model == "cmyk" and self.icc:
                srgb, intent = ImageCms.createProfile("sRGB"), ImageCms.Intent.RELATIVE_COLORIMETRIC
                return ImageCms.buildTransform(io.BytesIO(self.icc), srgb, "CMYK", "RGB", intent)
        return None

    def _scaled(self, samples: np.ndarray) -> Pixels:
        if self.bits == 8 and samples.dtype == np.uint8:
            return samples
        top = (1 << self.bits) - 1
        return np.minimum((samples.astype(np.uint32) * 255 + top // 2) // top, 255).astype(np.uint8)
