"""What an architecture offers: a network, which is set up as an upscaler of batches of tiles."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from wsisr.errors import ModelError
from wsisr.geometry import Region, Size
from wsisr.models.settings import Effort, Settings
from wsisr.records import BICUBIC_REACH, Degradation, Pixels, TileRecord, blank_record


@dataclass(frozen=True)
class Setup:
    scale: int
    degradation: Degradation
    effort: Effort
    device: torch.device
    dtype: torch.dtype
    integers: bool = False
    """Whether a trunk that can run in 8-bit integers should."""


class Placement(NamedTuple):
    """Where a tile lies in an output."""

    whole: Region
    shown: Region
    """The part of it that is inside the output."""


class Decisions:
    """What a model decided about a batch, kept on its device until a log wants it. Here, nothing."""

    def records(self, tiles: Sequence[Placement]) -> list[TileRecord]:
        return [blank_record(tile.shown, "done") for tile in tiles]


class Upscaler(ABC):
    """A network set up for one scale and kind of input. Any number of threads may use it at once.

    A tile's result must not depend on the others in its batch, by a single bit.
    """

    margin: int = BICUBIC_REACH
    """Input pixels of context around a tile; at least what bicubic interpolation needs."""
    cpu_batch = 8
    """Tiles at a time: enough to be worth a call, and few enough for the cache."""
    in_integers = False

    def __init__(self, settings: Settings, setup: Setup) -> None:
        self.setup, self.scale = setup, setup.scale
        self.tile_output_px = settings.tile_output_px
        self.tile_input_px = settings.tile_output_px // setup.scale

    @property
    def arithmetic(self) -> str:
        """The number types that it runs in."""
        return str(self.setup.dtype).removeprefix("torch.") + "+int8" * self.in_integers

    @abstractmethod
    def restore(self, crops: Tensor, extents: Sequence[Size]) -> tuple[Tensor, Decisions]:
        """Enlarges 8-bit tiles that come with `margin`: batch × height × width × RGB.

        `extents` are how many of each tile's output pixels lie on the slide. Raises `FloatingPointError`
        if a result is not finite.
        """


class Network(nn.Module, ABC):
    """An architecture's weights."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.settings = settings

    @abstractmethod
    def upscaler(self, setup: Setup) -> Upscaler: ...

    def for_glass(self, setup: Setup) -> Upscaler | None:
        """What bare glass gets, if more than bicubic interpolation. Its tiles have the same margin."""
        return None

    def full_mode(self, scans: Sequence[Pixels], degradation: Degradation) -> Pixels:
        """Enlarges the first of `scans` with the help of the finer ones, where that can be done."""
        raise ModelError("only an RCNN has a full mode")
