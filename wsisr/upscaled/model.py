"""A loaded model, as it is used on images in memory."""

from __future__ import annotations

import copy
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import torch

from wsisr.models.checkpoint import Card, Checkpoint, read_checkpoint
from wsisr.models.devices import fastest_precision, find_device, has_fast_integers
from wsisr.models.settings import Effort
from wsisr.models.upscaler import Network, Setup
from wsisr.models.weights import load_network, network_bytes
from wsisr.options import check_choice
from wsisr.records import Degradation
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

    def upscaler(
        self,
        scale: int = 2,
        degradation: Degradation | None = None,
        *,
        patches: int | None = Effort.patches,
        threshold: float = Effort.threshold,
        device: str = "auto",
        precision: str = "auto",
    ) -> Tiler:
        """`degradation` defaults to lossless input with the model's own blur."""
        self.card.check_scale(scale, self.name)
        check_device(device)
        check_choice("precision", precision, (*PRECISIONS, "bfloat16", "float16"))
        where, fastest = find_device(str(device)), precision == "auto"
        setup = Setup(
            int(scale),
            degradation or Degradation(blur=self.card.blur),
            Effort(patches, threshold),
            where,
            fastest_precision(where) if fastest else getattr(torch, precision),
            integers=fastest and has_fast_integers(where),
        )
        is_there = all(tensor.device == where for tensor in self.net.state_dict().values())
        set_up = torch.no_grad()((self.net if is_there else copy.deepcopy(self.net).to(where)).upscaler)
        exact = replace(setup, dtype=torch.float32, integers=False)
        return Tiler(set_up(setup), cache(lambda: set_up(exact)), self.card.kind.has_actions)


def load_model(model: str | Path) -> Model:
    """Loads a shipped model by name, or a checkpoint file."""
    return Model.of(read_checkpoint(model))
