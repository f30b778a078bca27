"""The plain types that cross packages."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, NotRequired, TypeAlias, TypedDict

import msgspec

from wsisr.geometry import Region
from wsisr.version import __version__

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
LIGHT_MPP = 0.2
BEYOND_LIGHT = (
    f"pixels under {LIGHT_MPP} µm are finer than light can resolve: they show no further real detail"
)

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


DEFAULT_MODEL = "star-rl"
DEFAULT_PROTOCOL = "scanner"
SHIPPED = {
    "star-rl": "Named filter actions on the linear filter, each one logged",
    "rcnn": "Small recurrent network on the linear filter",
    "rcnn-large": "The best quality, and the slowest",
    "linear": "One least-squares filter, which cannot invent a structure",
    "bicubic": "Plain resizing",
}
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


def place_of(record: TileRecord | PatchRecord) -> Region:
    return Region(record["x"], record["y"], record["width"], record["height"])


OUTPUT_FORMAT = 1
NOTICE = "Computed by super-resolution, not scanned. For research use only."


@dataclass(frozen=True)
class Provenance:
    """How an output was made. It is in the image's metadata and heads the log, and it names no file."""

    fingerprint: str
    scan: int | None
    offset: tuple[int, int]
    model: str
    model_sha256: str
    scale: int
    region: tuple[int, int, int, int]
    """In input pixels."""
    mpp: tuple[float, float] | None
    """Of the output."""
    blur: float
    source_quality: float
    source_coding: Coding
    patches: int | None
    threshold: float
    precision: str
    srgb: bool
    fill_corrupt: bool
    compression: str
    quality: int | None
    layout: str
    wsisr: str = __version__
    format: int = OUTPUT_FORMAT
    notice: str = NOTICE

    @classmethod
    def parse(cls, table: Mapping[str, Any]) -> Provenance:
        """Fields that have defaults may be missing, and unknown ones are ignored. Raises `ValueError`."""
        return msgspec.convert(table, cls)

    @property
    def degradation(self) -> Degradation:
        return Degradation(self.blur, self.source_quality, self.source_coding)

    def differences(self, wanted: Provenance) -> list[str]:
        """What makes this output other than the one wanted."""
        ours, theirs = asdict(self), asdict(wanted)
        names = [name for name in ours if ours[name] != theirs[name]]
        if "model" in names and "model_sha256" in names:
            names.remove("model_sha256")
        elif "model" in names:
            names.remove("model")
        words = {"fingerprint": "another source", "model_sha256": "other weights"}
        return [
            words.get(name, f"{name} {_shown(ours[name])}, not {_shown(theirs[name])}")
            for name in names
            if name not in ("wsisr", "format", "notice", "scan")
        ]


def _shown(value: object) -> str:
    if isinstance(value, tuple):
        return ",".join(map(str, value))
    return "none" if value is None else str(value).lower()
