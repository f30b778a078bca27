"""A loaded model, and the registry of architectures."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from wsisr.errors import ModelError
from wsisr.models.checkpoint import Card, Checkpoint, checkpoint_bytes, read_checkpoint
from wsisr.models.devices import fastest_precision, find_device, has_fast_integers
from wsisr.models.linear import BicubicUpscaler, LinearUpscaler, Plain, RcnnUpscaler
from wsisr.models.linear_filter import guide_of
from wsisr.models.rcnn.network import Rcnn, run_stages
from wsisr.models.settings import Effort, NetworkSettings
from wsisr.models.star_rl.network import StarRl
from wsisr.models.star_rl.upscaler import StarUpscaler
from wsisr.models.tensors import centre, to_float, to_pixels
from wsisr.records import Degradation, Pixels
from wsisr.upscaled.tiler import Setup, Upscaler

Network = Plain | Rcnn | StarRl

REGISTRY: dict[str, tuple[Callable[[Any], Network], Callable[[Any, Setup], Upscaler]]] = {
    "bicubic": (Plain, BicubicUpscaler),
    "linear": (Plain, LinearUpscaler),
    "rcnn": (Rcnn, RcnnUpscaler),
    "star-rl": (StarRl, StarUpscaler),
}


class Model:
    def __init__(self, card: Card, name: str = "model") -> None:
        """An untrained model on the CPU."""
        self.card, self.name = card, name
        self.net = REGISTRY[card.architecture][0](card.settings)

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> Model:
        with torch.random.fork_rng(devices=[]):  # Loading a model must not use up the caller's seed.
            model = cls(checkpoint.card, checkpoint.name)
        if checkpoint.card.architecture != "bicubic":
            try:
                model.net.load_state_dict({name: torch.tensor(x) for name, x in checkpoint.tensors.items()})
            except RuntimeError as error:
                raise ModelError(f"{checkpoint.name}: the weights do not fit the architecture") from error
        return model

    def to_bytes(self) -> bytes:
        tensors = {name: tensor.cpu().contiguous().numpy() for name, tensor in self.net.state_dict().items()}
        return checkpoint_bytes(self.card, tensors)

    def upscaler(
        self,
        scale: int = 2,
        degradation: Degradation | None = None,
        *,
        effort: Effort | None = None,
        device: str = "auto",
        precision: str = "auto",
    ) -> Upscaler:
        """`degradation` defaults to lossless input with the model's own blur."""
        self.card.check_scale(scale, self.name)
        where, settings = find_device(device), self.card.settings
        dtype = fastest_precision(where) if precision == "auto" else getattr(torch, precision)
        degradation = degradation or Degradation(blur=self.card.blur)
        net = self.net if self.net.linear.first.device == where else copy.deepcopy(self.net).to(where)
        with torch.no_grad():
            bounded = isinstance(settings, NetworkSettings) and settings.activation == "bounded"
            integers = bounded and precision == "auto" and has_fast_integers(where)
            setup = Setup(scale, degradation, effort or Effort(), where, dtype, integers)
            upscaler = REGISTRY[self.card.architecture][1](net, setup)
        if dtype != torch.float32:
            again = partial(
                self.upscaler, scale, degradation, effort=effort, device=device, precision="float32"
            )
            upscaler.in_float32 = cache(again)
        return upscaler

    @torch.inference_mode()
    def upscale_full(self, scans: Sequence[Pixels], degradation: Degradation) -> Pixels:
        """The RCNN's full mode: each stage is fed a real scan, twice as fine as the one before."""
        if not isinstance(self.net, Rcnn):
            raise ModelError(f"{self.name} is not an RCNN, so it has no full mode")
        scale, (height, width, _) = 2 ** len(scans), scans[0].shape
        side, margin, device = max(height, width), self.net.margin(scale), self.net.linear.first.device
        side += side % 2
        padding = np.array([[margin, margin + side - height], [margin, margin + side - width], [0, 0]])
        squares = [np.pad(scan, padding << index, "symmetric") for index, scan in enumerate(scans)]
        images = [to_float(torch.from_numpy(square)[None].to(device)) for square in squares]
        stages = self.net.stages(scale, degradation, fastest_precision(device), full=True)
        *_, last = run_stages(stages, images, guide_of(images[0], stages[0].kernel))
        return to_pixels(centre(last.image, side * scale))[0, : height * scale, : width * scale].cpu().numpy()


def load_model(model: str | Path) -> Model:
    """Loads a shipped model by name, or a checkpoint file."""
    return Model.of(read_checkpoint(model))
