"""How an upscaled slide was made. It is in an output's metadata and heads its log, and it names no file."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from wsisr.geometry import Region
from wsisr.records import Coding, Degradation, Measures
from wsisr.version import __version__

OUTPUT_FORMAT = 2
"""The newest. An output has the oldest that describes it."""
NOTICE = "Computed by super-resolution, not scanned. For research use only."

_NO_REASON_TO_REDO = (
    "wsisr",
    "format",
    "notice",
    "scan",
    "digest",
    "measures",
    "steps",
    "device",
    "arithmetic",
)


@dataclass(frozen=True)
class Provenance:
    """A new field needs a default, which is its value in earlier outputs."""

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
    blur: float | None
    """None until it is measured."""
    source_quality: float
    source_coding: Coding
    patches: int | None
    threshold: float
    precision: str
    srgb: bool
    fill_corrupt: bool
    plane: int | None = None
    orientation: int | None = None
    # What is known once the scan is hashed and measured, and the model is loaded.
    digest: str | None = None
    """Of the whole source."""
    measures: Measures | None = None
    device: str | None = None
    arithmetic: str | None = None
    # How it is stored, if it is.
    compression: str | None = None
    quality: int | None = None
    steps: tuple[float, float] | None = None
    layout: str | None = None

    wsisr: str = __version__
    format: int = 1
    notice: str = NOTICE

    @classmethod
    def parse(cls, table: Mapping[str, Any]) -> Provenance:
        """Fields that have defaults may be missing, and unknown ones are ignored. Raises `ValueError`."""
        return msgspec.convert(table, cls)

    @property
    def degradation(self) -> Degradation:
        """As the model is told it."""
        return self.measures or Degradation(self.blur or 0.0, self.source_quality, self.source_coding)

    @property
    def stated_blur(self) -> float | None:
        """None if it is left to be measured."""
        return None if self.measures and not self.measures.blur_given else self.blur

    def in_source(self, region: Region) -> Region:
        """The source's pixels that a region of the output enlarges."""
        return region.reduced(self.scale).moved(*self.region[:2])

    def from_source(self, region: Region) -> Region:
        return region.moved(-self.region[0], -self.region[1]).scaled(self.scale)

    def differences(self, wanted: Provenance) -> list[str]:
        """What makes this output other than the one wanted."""
        ours, theirs = (vars(each) | {"blur": _blur(each)} for each in (self, wanted))
        names = [name for name in ours if ours[name] != theirs[name]]
        if "model" in names and "model_sha256" in names:
            names.remove("model_sha256")
        elif "model" in names:
            names.remove("model")
        words = {"fingerprint": "another source", "model_sha256": "other weights"}
        return [
            words.get(name, f"{name} {_shown(ours[name])}, not {_shown(theirs[name])}")
            for name in names
            if name not in _NO_REASON_TO_REDO
        ]


def _blur(made: Provenance) -> float | str:
    return "as measured" if made.stated_blur is None else made.stated_blur


def _shown(value: object) -> str:
    if isinstance(value, tuple):
        return ",".join(map(str, value))
    return "none" if value is None else str(value).lower()
