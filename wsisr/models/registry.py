"""The architectures, and the shipped models. Nothing here imports torch."""

from __future__ import annotations

import pkgutil
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from wsisr.models.settings import Settings
    from wsisr.models.upscaler import Network


class Architecture(NamedTuple):
    """Its two classes are named as `module:Class`, and imported when they are first needed."""

    settings: str
    network: str
    has_weights: bool = True
    has_tpm: bool = False
    """Whether `--threshold` matters to it."""
    has_actions: bool = False
    """Whether it works in patches, with actions that can be replayed."""
    has_full_mode: bool = False

    @property
    def settings_type(self) -> type[Settings]:
        return pkgutil.resolve_name(self.settings)

    def build(self, settings: Settings) -> Network:
        """An untrained network."""
        return pkgutil.resolve_name(self.network)(settings)


ARCHITECTURES = {
    "bicubic": Architecture(
        "wsisr.models.settings:Settings", "wsisr.models.bicubic:Bicubic", has_weights=False
    ),
    "linear": Architecture("wsisr.models.settings:FilterSettings", "wsisr.models.linear:Linear"),
    "rcnn": Architecture(
        "wsisr.models.rcnn.settings:RcnnSettings",
        "wsisr.models.rcnn.network:Rcnn",
        has_tpm=True,
        has_full_mode=True,
    ),
    "star-rl": Architecture(
        "wsisr.models.star_rl.settings:StarSettings",
        "wsisr.models.star_rl.network:StarRl",
        has_tpm=True,
        has_actions=True,
    ),
}

DEFAULT_MODEL = "star-rl"
SHIPPED = {
    "star-rl": "Named filter actions on the linear filter, each one logged",
    "rcnn": "Small recurrent network on the linear filter",
    "rcnn-large": "The best quality, and the slowest",
    "linear": "One least-squares filter, which cannot invent a structure",
    "bicubic": "Plain resizing",
}
EARLIER_WEIGHTS = {
    "a3e43d90255de8b380c2117aca738be33d3c5257e5f3dc0aa45fa04ee2d333b0": "star-rl",
    "2314c05a51a155018a5687fca812d82274a2ff155450dcd49c1d234a19783b06": "rcnn",
    "3473b9700d9a4c319e6ecee7578a50ebb6ecdd92042970ff3fe221c8816b7912": "rcnn-large",
    "64ffb2c018d3264bcc138b26dff4037419a5f0905f5218c92bcfa06e995e0a16": "linear",
}
"""The SHA-256 of those that 0.1.0 shipped under each name."""
