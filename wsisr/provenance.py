"""How an upscaled slide was made. It is in an output's metadata and heads its log, and it names no file."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import msgspec

from wsisr.geometry import Region
from wsisr.records import Coding, Degradation
from wsisr.version import __version__

OUTPUT_FORMAT = 1
NOTICE = "Computed by super-resolution, not scanned. For research use only."

_NO_REASON_TO_REDO = ("wsisr", "format", "notice", "scan", "device", "arithmetic")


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
    blur: float
    source_quality: float
    source_coding: Coding
    patches: int | None
    threshold: float
    precision: str
    srgb: bool
    fill_corrupt: bool
    # What ran, which is known once the model is loaded.
    device: str | None = None
    arithmetic: str | None = None
    # How it is stored, if it is.
    compression: str | None = None
    quality: int | None = None
    layout: str | None = None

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

    def in_source(self, region: Region) -> Region:
        """The source's pixels that a region of the output enlarges."""
        return region.reduced(self.scale).moved(*self.region[:2])

    def from_source(self, region: Region) -> Region:
        return region.moved(-self.region[0], -self.region[1]).scaled(self.scale)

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
            if name not in _NO_REASON_TO_REDO
        ]


def _shown(value: object) -> str:
    if isinstance(value, tuple):
        return ",".join(map(str, value))
    return "none" if value is None else str(value).lower()
