"""The settings of a run, checked once."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wsisr.batch.naming import check_store
from wsisr.errors import UsageError
from wsisr.geometry import Region
from wsisr.models.settings import Effort
from wsisr.records import DEFAULT_MODEL, MAX_BLUR, PLAUSIBLE_MPP, SCALES
from wsisr.resources import check_resources

COMPRESSIONS = ("auto", "jpeg", "jpeg-rgb", "deflate")
ZARR_VERSIONS = ("0.4", "0.5")
PRECISIONS = ("auto", "float32")
BLOCKS = (512, 1024, 2048, 4096)


@dataclass(frozen=True)
class Options:
    """Named as the options of `wsisr upscale` are."""

    model: str | Path = DEFAULT_MODEL
    scale: int | None = None
    target_mpp: float | None = None
    blur: float | None = None
    mpp: float | None = None
    region: tuple[int, int, int, int] | None = None
    scan: int | None = None
    patches: int | None = Effort.patches
    threshold: float = Effort.threshold
    compression: str = "auto"
    quality: int = 90
    srgb: bool = False
    subifds_only: bool = False
    zarr_version: str = "0.5"
    fill_corrupt: bool = False
    store: str | Path | None = None
    overwrite: bool = False
    update: bool = False
    force: bool = False
    dry_run: bool = False
    device: str = "auto"
    precision: str = "auto"
    threads: int | None = None
    block: int = 2048
    """The side of the unit of work, in output pixels."""

    def __post_init__(self) -> None:
        self._make_plain()
        check_resources(self.device, self.threads)
        Effort(self.patches, self.threshold)
        for name, allowed in (
            ("scale", SCALES),
            ("compression", COMPRESSIONS),
            ("zarr_version", ZARR_VERSIONS),
            ("precision", PRECISIONS),
            ("block", BLOCKS),
        ):
            if (value := getattr(self, name)) is not None and value not in allowed:
                raise UsageError(f"{name} must be one of {', '.join(map(str, allowed))}, not {value!r}")
        for name, (least, most) in (
            ("blur", (0, MAX_BLUR)),
            ("mpp", PLAUSIBLE_MPP),
            ("target_mpp", (PLAUSIBLE_MPP[0] / SCALES[-1], PLAUSIBLE_MPP[1])),
            ("quality", (1, 100)),
        ):
            if (value := getattr(self, name)) is not None and not least <= value <= most:
                raise UsageError(
                    f"--{name.replace('_', '-')} must be between {least:g} and {most:g}, not {value}"
                )
        if self.scale and self.target_mpp:
            raise UsageError("give --scale or --target-mpp, not both")
        if self.store:
            check_store(Path(self.store))
        if self.store and self.fill_corrupt:
            raise UsageError("a kept store stands for its source, so it cannot be made with --fill-corrupt")
        if self.region and (min(self.region[:2]) < 0 or min(self.region[2:]) < 1):
            raise UsageError(f"the region {Region(*self.region)} must start at 0 or more and have an area")

    def _make_plain(self) -> None:
        """Numbers may come from numpy or pandas, but they end up in JSON and XML."""
        conversions: list[tuple[Callable[[Any], object], str, str]] = [
            (_whole, "a whole number", "scale scan patches quality threads block"),
            (float, "a number", "target_mpp blur mpp threshold"),
            (bool, "true or false", "srgb fill_corrupt"),
            (str, "text", "zarr_version"),
            (os.fspath, "a name or a path", "model store"),
            (lambda region: Region(*map(_whole, region)), "x, y, width and height", "region"),
        ]
        for convert, kind, names in conversions:
            for name in names.split():
                if (value := getattr(self, name)) is not None:
                    try:
                        object.__setattr__(self, name, convert(value))
                    except (TypeError, ValueError, OverflowError) as error:
                        raise UsageError(f"{name} must be {kind}, not {value!r}") from error

    @property
    def effort(self) -> Effort:
        return Effort(self.patches, self.threshold)


def _whole(value: Any) -> int:
    if int(value) != value:
        raise ValueError
    return int(value)
