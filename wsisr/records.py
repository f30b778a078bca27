"""The plain types that cross packages."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, NamedTuple, NotRequired, TypedDict, get_args

from wsisr.geometry import Region

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

type Pixels = NDArray[np.uint8]
"""An image outside the models: height × width × RGB."""

Coding = Literal["rgb", "ycbcr", "subsampled"]
"""How a lossy file holds colour: as R, G and B; as luma and full chroma; or with chroma subsampled."""

LOSSLESS = 100.0
WORST_QUALITY = 25.0
"""The models treat any lower JPEG quality as this."""
WAVELET_QUALITY = 85.0
"""The JPEG quality that stands for lossy codecs with no JPEG quantisation table (JPEG 2000, WebP)."""

PLAUSIBLE_MPP = (0.05, 50.0)
LIGHT_MPP = 0.2
BEYOND_LIGHT = (
    f"pixels under {LIGHT_MPP} µm are finer than light can resolve: they show no further real detail"
)

OLDER_WEIGHTS = (
    "outputs that the weights of wsisr 0.1.0 made are skipped; --update redoes them with better ones"
)

SIGNATURE = "wsisr"
"""Marks what wsisr wrote: it starts an output TIFF's Software tag, and is a key of a Zarr's attributes."""

PARTIAL_SUFFIX = ".wsisr-partial"
"""Ends the name of the folder that holds unfinished work."""


@dataclass(frozen=True)
class Degradation:
    """What a file, or its user, says that an input went through."""

    blur: float = 0.0
    """Gaussian σ in input pixels."""
    quality: float = LOSSLESS
    """The libjpeg quality whose first quantisation table is nearest to the file's."""
    coding: Coding = "rgb"


@dataclass(frozen=True)
class Measures(Degradation):
    """What an input's pixels show of that. Lengths are in input pixels, and noise is σ in grey levels."""

    noise: float = 0.0
    colour_noise: float = 0.0
    sharpening: float = 0.0
    """The amount of an unsharp mask of σ 1 that does as much."""
    softness: float = 0.6
    """The σ of its crispest edges. `blur` is the part of this that a finer scan would not have."""
    evidence: float = 1.0
    """From 0, with no tissue to measure, to 1."""
    blur_given: bool = False
    """Whether the user stated `blur`. It is then all that is undone, whatever the `sharpening`."""

    def told(self, blur: float | None) -> Measures:
        """With the blur that the user stated, if any."""
        return self if blur is None else replace(self, blur=blur, blur_given=True)


class PixelSize(NamedTuple):
    """Micrometres per pixel."""

    x: float
    y: float

    def __str__(self) -> str:
        x, y = f"{self.x:.4g}", f"{self.y:.4g}"
        return f"{x} µm" if x == y else f"{x}×{y} µm"


DEFAULT_PROTOCOL = "scanner"
SCALES = (2, 4, 8)
MAX_BLUR = 1.0
BICUBIC_REACH = 2
"""Input pixels of context that bicubic interpolation needs."""

ACTIONS = (
    "sobel_left",
    "sobel_right",
    "sobel_up",
    "sobel_down",
    "laplace",
    "gaussian",
    "sharpen",
    "add",
    "subtract",
    "nothing",
)
"""The patch worker's actions, in the order of the STAR-RL paper's table 2."""

STRENGTHS = ("sobel_left", "sobel_right", "sobel_up", "sobel_down", "laplace", "sharpen")

Stop = Literal["glass", "tpm", "budget", "done"]
"""Why work on a tile ended."""
STOPS: tuple[Stop, ...] = get_args(Stop)


class StepRecord(TypedDict):
    counts: list[int]
    strengths: list[float]


class PatchRecord(TypedDict):
    x: int
    y: int
    width: int
    height: int
    probability: float
    steps: list[StepRecord]


class TileRecord(TypedDict):
    """One line of the action log. Places are in output pixels."""

    x: int
    y: int
    width: int
    height: int
    stop: Stop
    probability: NotRequired[float]
    change: NotRequired[float]
    patches: NotRequired[list[PatchRecord]]
    filled: NotRequired[bool]


def jpeg_loss(quality: float) -> float:
    """From 0 (lossless) through 1 (quality 50): the root of libjpeg's multiplier for its tables."""
    quality = min(max(quality, WORST_QUALITY), LOSSLESS)
    return math.sqrt(2 - quality / 50 if quality >= 50 else 50 / quality)


def blank_record(place: Region, stop: Stop) -> TileRecord:
    return {"x": place.x, "y": place.y, "width": place.width, "height": place.height, "stop": stop}


def place_of(record: TileRecord | PatchRecord) -> Region:
    return Region(record["x"], record["y"], record["width"], record["height"])
