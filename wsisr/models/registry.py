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


_PLAIN = "wsisr.models.settings:Settings"

ARCHITECTURES = {
    "bicubic": Architecture(_PLAIN, "wsisr.models.bicubic:Bicubic", has_weights=False),
    "linear": Architecture(_PLAIN, "wsisr.models.linear:Linear"),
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
