"""What an architecture offers: a network, which is set up as an upscaler of batches of tiles."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn

from wsisr.errors import ModelError
from wsisr.geometry import Region
from wsisr.models.settings import Effort, Settings
from wsisr.records import BICUBIC_REACH, Degradation, Pixels, TileRecord, blank_record
from wsisr.resources import allotted_cpus

FEW_CORES = 4


@dataclass(frozen=True)
class Setup:
    scale: int
    degradation: Degradation
    effort: Effort
    device: torch.device
    dtype: torch.dtype
    """Of convolutions. It is int8 only for a network that `runs_in_integers`."""


class Placement(NamedTuple):
    """Where a tile lies in an output."""

    whole: Region
    shown: Region
    """The part of it that is inside the output."""


@dataclass(frozen=True)
class Decisions:
    """What a model decided about a batch. Here, nothing.

    A subclass is a dataclass of tensors, each with one row for every tile.
    """

    def mapped(self, change: Callable[[Tensor], Tensor]) -> Self:
        return replace(self, **{name: change(value) for name, value in vars(self).items()})

    def records(self, tiles: Sequence[Placement]) -> list[TileRecord]:
        return [blank_record(tile.shown, "done") for tile in tiles]


class Upscaler(ABC):
    """A network set up for one scale and kind of input. Any number of threads may use it at once.

    A tile's result must not depend on the others in its batch, by a single bit.
    """

    margin: int = BICUBIC_REACH
    """Input pixels of context around a tile; at least what bicubic interpolation needs."""

    def __init__(self, settings: Settings, setup: Setup) -> None:
        self.setup, self.scale = setup, setup.scale
        self.tile_output_px = settings.tile_output_px
        self.tile_input_px = settings.tile_output_px // setup.scale
        self.cpu_batch = 24 if setup.dtype == torch.int8 and allotted_cpus() > FEW_CORES else 8
        """Tiles at a time. Fewer stay in the cache. More need less Python, which threads take in turns."""

    @property
    def arithmetic(self) -> str:
        """The number type that it runs in."""
        return str(self.setup.dtype).removeprefix("torch.")

    @abstractmethod
    def restore(self, crops: Tensor, extents: Tensor) -> tuple[Tensor, Decisions]:
        """Enlarges 8-bit tiles that come with `margin`, batch × height × width × RGB, to an image of each.

        `extents` are the width and height of each tile's output pixels that lie on the slide. An overflow
        must show in its tile's image. On a GPU, nothing here may wait for a result.
        """


class Network(nn.Module, ABC):
    """An architecture's weights."""

    runs_in_integers = False

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.settings = settings

    @abstractmethod
    def upscaler(self, setup: Setup) -> Upscaler: ...

    def for_glass(self, setup: Setup) -> Upscaler | None:
        """What bare glass gets, if more than bicubic interpolation. Its margin is no larger."""
        return None

    def full_mode(self, scans: Sequence[Pixels], degradation: Degradation) -> Pixels:
        """Enlarges the first of `scans` with the help of the finer ones, where that can be done."""
        raise ModelError("only an RCNN has a full mode")
