"""A loaded model, as it is used on images in memory."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import chain, islice
from pathlib import Path

import numpy as np
import torch

from wsisr.errors import UsageError
from wsisr.measuring.meter import Meter, meter_in
from wsisr.measuring.sample import measure_image
from wsisr.models.bicubic import BicubicUpscaler
from wsisr.models.checkpoint import Card, Checkpoint, read_checkpoint
from wsisr.models.devices import CPU, fastest_float, find_device, working_on
from wsisr.models.linear import FilteredNetwork, Linear
from wsisr.models.native import has_integers
from wsisr.models.settings import Effort, FilterSettings
from wsisr.models.upscaler import Network, Setup, Upscaler
from wsisr.models.weights import load_network, network_bytes
from wsisr.options import check_choice
from wsisr.records import Degradation, Measures, Pixels, TileRecord
from wsisr.resources import check_device
from wsisr.upscaled.options import PRECISIONS
from wsisr.upscaled.tiler import Tiler


@dataclass(eq=False)
class Model:
    card: Card
    net: Network
    name: str = "model"

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> Model:
        return cls(checkpoint.card, load_network(checkpoint), checkpoint.name)

    @classmethod
    def untrained(cls, card: Card) -> Model:
        return cls(card, card.kind.build(card.settings))

    def to_bytes(self) -> bytes:
        return network_bytes(self.card, self.net)

    @property
    def meter(self) -> Meter | None:
        """None if the model takes no measures."""
        tensors = self.net.state_dict()
        return meter_in({name: tensors[name].cpu().numpy() for name in tensors if name.startswith("meter.")})

    def filter_alone(self) -> Model:
        """The linear filter that this model corrects, or else the shipped one."""
        if not isinstance(self.net, FilteredNetwork):
            return load_model("linear")
        settings = FilterSettings(self.card.settings.tile_output_px, measured=self.net.settings.measured)
        with torch.random.fork_rng(devices=[]):
            net = Linear(settings)
        net.linear, net.meter = self.net.linear, self.net.meter
        return Model(replace(self.card, architecture="linear", settings=settings), net, "linear")

    def upscaler(
        self,
        scale: int = 2,
        degradation: Degradation | None = None,
        *,
        patches: int | None = Effort.patches,
        threshold: float = Effort.threshold,
        device: str = "auto",
        precision: str = "auto",
    ) -> ImageUpscaler:
        """Each image is measured, unless `degradation` is a slide's measures.

        Any other `degradation` tells the file's compression, and the blur unless that is the card's.
        """
        stated = degradation or Degradation(blur=self.card.blur)
        set_up = lru_cache(1)(
            partial(
                self.tiler, scale, patches=patches, threshold=threshold, device=device, precision=precision
            )
        )
        set_up(stated)  # A wrong argument is refused now.
        meter, blur = self.meter, None if stated.blur == self.card.blur else stated.blur
        if meter is None or isinstance(stated, Measures):
            return ImageUpscaler(lambda _: set_up(stated))
        return ImageUpscaler(lambda image: set_up(measure_image(image, stated, meter).told(blur)))

    def tiler(
        self,
        scale: int,
        degradation: Degradation,
        *,
        patches: int | None = Effort.patches,
        threshold: float = Effort.threshold,
        device: str = "auto",
        precision: str = "auto",
        slot: int = 0,
    ) -> Tiler:
        """The model, set up for just this degradation. Different `slot`s take different GPUs."""
        self.card.check_scale(scale, self.name)
        check_device(device)
        check_choice("precision", precision, (*PRECISIONS, "bfloat16", "float16"))
        where, notices = find_device(str(device), slot)
        if precision != "auto":
            dtype = getattr(torch, precision)
        else:
            dtype = (
                torch.int8
                if where == CPU and self.net.runs_in_integers and has_integers()
                else fastest_float(where)
            )
        setup = Setup(int(scale), degradation, Effort(patches, threshold), where, dtype)
        tensors = islice(chain(self.net.parameters(), self.net.buffers()), 1)
        with working_on(where), torch.no_grad():
            net = (
                self.net
                if all(each.device == where for each in tensors)
                else copy.deepcopy(self.net).to(where)
            )
            upscaler = net.upscaler(setup)
            for_glass = net.for_glass(setup) or BicubicUpscaler(net.settings, setup)

        def in_float32() -> Upscaler:
            with working_on(where), torch.no_grad():
                return net.upscaler(replace(setup, dtype=torch.float32))

        return Tiler(upscaler, in_float32, for_glass, self.card.kind.has_actions, notices)


@dataclass(frozen=True)
class ImageUpscaler:
    """Any number of threads may use it at once."""

    tiler_for: Callable[[Pixels], Tiler]

    def upscale(self, image: Pixels) -> tuple[Pixels, list[TileRecord]]:
        """Enlarges a whole image that is in memory. The records are the lines of its action log."""
        image = np.asarray(image)
        if image.dtype != np.uint8 or image.shape[2:] != (3,) or not image.size:
            raise UsageError(f"an image must be uint8, height × width × 3, not {image.dtype} {image.shape}")
        return self.tiler_for(image).upscale(image)


def load_model(model: str | Path) -> Model:
    """Loads a shipped model by name, or a checkpoint file."""
    return Model.of(read_checkpoint(model))
