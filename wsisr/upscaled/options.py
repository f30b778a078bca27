"""The options that decide an upscaled slide's pixels."""

import os
from dataclasses import dataclass
from pathlib import Path

from wsisr.errors import UsageError
from wsisr.geometry import Region
from wsisr.models.registry import DEFAULT_MODEL
from wsisr.models.settings import Effort
from wsisr.options import Options, check_choice, whole
from wsisr.records import MAX_BLUR, PLAUSIBLE_MPP, SCALES
from wsisr.resources import check_device

PRECISIONS = ("auto", "float32")


@dataclass(frozen=True)
class PixelOptions(Options):
    model: str | Path = DEFAULT_MODEL
    scale: int | None = None
    target_mpp: float | None = None
    blur: float | None = None
    mpp: float | None = None
    region: tuple[int, int, int, int] | None = None
    scan: int | None = None
    plane: int | None = None
    patches: int | None = Effort.patches
    threshold: float = Effort.threshold
    srgb: bool = False
    fill_corrupt: bool = False
    force: bool = False
    device: str = "auto"
    precision: str = "auto"

    def __post_init__(self) -> None:
        self._convert(os.fspath, "a name or a path", "model")
        self._convert(whole, "a whole number", "scale", "scan", "plane", "patches")
        self._convert(float, "a number", "target_mpp", "blur", "mpp", "threshold")
        self._convert(bool, "true or false", "srgb", "fill_corrupt")
        self._convert(str, "text", "device")
        self._convert(lambda region: Region(*map(whole, region)), "x, y, width and height", "region")
        check_device(self.device)
        check_choice("precision", self.precision, PRECISIONS)
        if self.scale is not None:
            check_choice("scale", self.scale, SCALES)
        Effort(self.patches, self.threshold)
        self._limit("blur", 0, MAX_BLUR)
        self._limit("mpp", *PLAUSIBLE_MPP)
        self._limit("target_mpp", PLAUSIBLE_MPP[0] / SCALES[-1], PLAUSIBLE_MPP[1])
        if self.scale and self.target_mpp:
            raise UsageError("give --scale or --target-mpp, not both")
        if self.region and (min(self.region[:2]) < 0 or min(self.region[2:]) < 1):
            raise UsageError(f"the region {Region(*self.region)} must start at 0 or more and have an area")
