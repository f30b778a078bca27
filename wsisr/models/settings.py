"""What defines each architecture, and how hard a model works. Nothing here needs torch."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints

from wsisr.errors import ModelError, UsageError

T = TypeVar("T")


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


@dataclass(frozen=True)
class Settings:
    """Of the linear filter, and common to the networks that correct it. Lengths are in output pixels."""

    tile: int = 256
    start: Literal["linear", "bicubic"] = "linear"

    def __post_init__(self) -> None:
        require(0 < self.tile <= 512 and self.tile % 64 == 0, "tile must be a multiple of 64, up to 512")


@dataclass(frozen=True)
class NetworkSettings(Settings):
    width: int = 32
    depth: int = 4
    activation: Literal["leaky", "bounded"] = "leaky"
    """The RCNN paper's leaky ReLU; or a ReLU with a ceiling, which can run in 8-bit integers."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(1 <= self.width <= 256, "width must be 1 to 256")
        require(1 <= self.depth <= 24, "depth must be 1 to 24")


@dataclass(frozen=True)
class RcnnSettings(NetworkSettings):
    connections: bool = True
    """The recurrent and prelayer connections between stages."""


@dataclass(frozen=True)
class StarSettings(NetworkSettings):
    patch: int = 64
    positions: Literal["grid", "free"] = "grid"
    """Patches side by side, each worked once at most; or at any input pixel, any number of times."""
    budget: int = 16
    """The paper's N."""
    steps: int = 1
    """The paper's T."""
    policy: Literal["guided", "free"] = "guided"
    """Actions rated by how near they come to a predicted correction; or by a score of their own."""
    nudge: float = 1.0
    """Grey levels that `add` and `subtract` move a pixel by, for each doubling of resolution."""

    def __post_init__(self) -> None:
        super().__post_init__()
        fits = self.patch > 0 and self.patch % 8 == 0 and self.tile % self.patch == 0
        require(fits, "patch must be a multiple of 8 that divides tile")
        require(1 <= self.budget <= 4096, "budget must be 1 to 4096")
        require(1 <= self.steps <= 16, "steps must be 1 to 16")


ARCHITECTURES: dict[str, type[Settings]] = {"linear": Settings, "rcnn": RcnnSettings, "star-rl": StarSettings}


def require(condition: bool, message: str) -> None:
    if not condition:
        raise ModelError(message)


def from_table(cls: type[T], table: Mapping[str, Any]) -> T:
    """A settings dataclass from parsed TOML or JSON, with every name and type checked."""
    hints = get_type_hints(cls)
    names = [field.name for field in dataclasses.fields(cls)]  # type: ignore[arg-type]
    for name, value in table.items():
        require(name in names, f"unknown setting {name!r}; the settings are {', '.join(names)}")
        require(_fits(value, hints[name]), f"{name} = {value!r} is not {_describe(hints[name])}")
    return cls(**{name: tuple(value) if isinstance(value, list) else value for name, value in table.items()})


def _fits(value: object, hint: Any) -> bool:
    if get_origin(hint) is Literal:
        return value in get_args(hint)
    if get_origin(hint) is tuple:
        return isinstance(value, list | tuple) and all(_fits(item, get_args(hint)[0]) for item in value)
    if hint is float:
        return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)
    return type(value) is hint


def _describe(hint: Any) -> str:
    if get_origin(hint) is Literal:
        return "one of " + ", ".join(map(repr, get_args(hint)))
    return {int: "a whole number", float: "a number", bool: "true or false"}.get(hint, "a list of numbers")
