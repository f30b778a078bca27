"""The `[model]` table of STAR-RL."""

from typing import Literal

from wsisr.models.settings import NetworkSettings, require


class StarSettings(NetworkSettings, frozen=True):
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
        fits = self.patch > 0 and self.patch % 8 == 0 and self.tile_output_px % self.patch == 0
        require(fits, "patch must be a multiple of 8 that divides tile")
        require(1 <= self.budget <= 4096, "budget must be 1 to 4096")
        require(1 <= self.steps <= 16, "steps must be 1 to 16")

    @property
    def sees_change(self) -> bool:
        """Whether a pixel can be worked more than once, so that the networks are shown the change so far."""
        return self.steps > 1 or self.positions == "free"
