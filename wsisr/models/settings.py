"""The settings that architectures share, and how hard a model works. Nothing here needs torch."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

import msgspec

from wsisr.errors import ModelError, UsageError


@dataclass(frozen=True)
class Effort:
    """Trades time for quality."""

    patches: int | None = None
    """The most patches that STAR-RL works in a tile; None for the model's own budget."""
    threshold: float = 0.5
    """Work goes on while tpM's probability is at least this."""

    def __post_init__(self) -> None:
        if self.patches is not None and self.patches < 0:
            raise UsageError(f"the patch budget must be 0 or more, not {self.patches}")
        if not 0 <= self.threshold <= 1:
            raise UsageError(f"tpM's threshold must be between 0 and 1, not {self.threshold}")


class Table(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A table of a recipe, or of a checkpoint's metadata."""

    @classmethod
    def parse(cls, table: Mapping[str, Any]) -> Self:
        """With every name, type and range checked."""
        try:
            return msgspec.convert(table, cls)
        except msgspec.ValidationError as error:
            names = ", ".join(field.encode_name for field in msgspec.structs.fields(cls))
            raise ModelError(f"{str(error).replace('`$.', '`')}; the settings are {names}") from error

    def __post_init__(self) -> None:
        for name, value in msgspec.structs.asdict(self).items():
            values = value if isinstance(value, tuple) else (value,)
            require(all(math.isfinite(x) for x in values if isinstance(x, float)), f"{name} must be finite")


class Settings(Table, frozen=True):
    """What every architecture has. Lengths are in output pixels."""

    tile_output_px: int = msgspec.field(default=256, name="tile")
    start: Literal["linear", "bicubic"] = "linear"

    def __post_init__(self) -> None:
        super().__post_init__()
        tile = self.tile_output_px
        require(0 < tile <= 512 and tile % 64 == 0, "tile must be a multiple of 64, up to 512")


class FilterSettings(Settings, frozen=True):
    """Common to the models that have the linear filter."""

    measured: bool = True
    """Whether it is conditioned on a slide's measures, or like a checkpoint of format 1 on its container."""


class NetworkSettings(FilterSettings, frozen=True):
    """Common to the networks that correct the linear filter."""

    width: int = 32
    depth: int = 4
    activation: Literal["leaky", "bounded"] = "leaky"
    """The RCNN paper's leaky ReLU; or a ReLU with a ceiling, which can run in 8-bit integers."""
    pliant: bool = False
    """Whether every weight follows the condition, and not only each channel's gain and bias."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(1 <= self.width <= 256, "width must be 1 to 256")
        require(1 <= self.depth <= 24, "depth must be 1 to 24")


def require(condition: bool, message: str) -> None:
    if not condition:
        raise ModelError(message)
