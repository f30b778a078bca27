"""The plain types that cross packages."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Pixels: TypeAlias = "NDArray[np.uint8]"
"""An image outside the models: height × width × RGB."""

Coding = Literal["rgb", "ycbcr", "subsampled"]
"""How a lossy file holds colour: as R, G and B; as luma and full chroma; or with chroma subsampled."""

LOSSLESS = 100.0
WAVELET_QUALITY = 85.0
"""The JPEG quality that stands for lossy codecs with no JPEG quantisation table (JPEG 2000, WebP)."""

PLAUSIBLE_MPP = (0.05, 50.0)

SIGNATURE = "wsisr"
"""Marks what wsisr wrote: it starts an output TIFF's Software tag, and is a key of a Zarr's attributes."""

PARTIAL_SUFFIX = ".wsisr-partial"
"""Ends the name of the folder that holds unfinished work."""


@dataclass(frozen=True)
class Degradation:
    """What an input went through, as the models are told it."""

    blur: float = 0.0
    """Gaussian σ in input pixels."""
    quality: float = LOSSLESS
    """The libjpeg quality whose first quantisation table is nearest to the file's."""
    coding: Coding = "rgb"


class PixelSize(NamedTuple):
    """Micrometres per pixel."""

    x: float
    y: float

    def __str__(self) -> str:
        x, y = f"{self.x:.4g}", f"{self.y:.4g}"
        return f"{x} µm" if x == y else f"{x}×{y} µm"
