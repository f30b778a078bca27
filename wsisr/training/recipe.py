"""A recipe: the architecture and how to train it, as a TOML file."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from wsisr.errors import ModelError
from wsisr.models.registry import ARCHITECTURES
from wsisr.models.settings import Settings, Table, require
from wsisr.records import SCALES


class Training(Table, frozen=True):
    """The `[training]` table. docs/training.md describes each setting."""

    steps: int = 20000
    batch: int = 8
    crop: int = 40
    learning_rate: float = 0.002
    muon_rate: float = 0.01
    scales: tuple[int, ...] = SCALES
    scale_shares: tuple[float, ...] = (0.66, 0.29, 0.05)
    lossless_share: float = 0.47
    vivid_share: float = 0.0
    reuse: int = 8
    teacher: str = ""
    teacher_share: float = 0.5
    keep: Literal["best", "last"] = "best"
    seed: int = 0
    manager_steps: int = 2000
    cost_db: float = 0.0
    # RCNN
    mse_weight: float = 1.0
    drift_weight: float = 0.0
    intermediates: int = 2
    full_share: float = 0.1
    # STAR-RL
    method: Literal["exact", "actor-critic"] = "exact"
    warm_share: float = 0.75
    discount: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        require(min(self.steps, self.manager_steps, self.seed) >= 0, "steps and seed must not be negative")
        require(1 <= self.batch <= 1024, "batch must be 1 to 1024")
        require(1 <= self.reuse <= 1024, "reuse must be 1 to 1024")
        require(8 <= self.crop <= 256 and self.crop % 8 == 0, "crop must be a multiple of 8, up to 256")
        require(self.learning_rate > 0 and self.muon_rate >= 0, "learning rates must be positive")
        require(bool(self.scales) and set(self.scales) <= set(SCALES), "scales must be among 2, 4 and 8")
        require(len(self.scale_shares) == len(SCALES), "scale_shares needs a share each for ×2, ×4 and ×8")
        require(min(self.scale_shares) > 0, "scale_shares must be positive")
        require(0 <= self.intermediates <= 2, "intermediates must be 0, 1 or 2")
        for name in (
            "lossless_share",
            "vivid_share",
            "teacher_share",
            "mse_weight",
            "drift_weight",
            "full_share",
            "warm_share",
            "discount",
        ):
            require(0 <= getattr(self, name) <= 1, f"{name} must be between 0 and 1")


@dataclass(frozen=True)
class Recipe:
    architecture: str
    settings: Settings
    training: Training


def read_recipe(path: Path) -> Recipe:
    try:
        table = tomllib.loads(path.read_text("utf-8-sig"))
        architecture = table.pop("architecture", None)
        trained = [name for name, each in ARCHITECTURES.items() if each.has_weights]
        require(architecture in trained, f"architecture must be one of {', '.join(trained)}")
        for name, value in table.items():
            known = name in ("model", "training") and isinstance(value, dict)
            require(known, f"unknown entry {name!r}; a recipe has architecture, [model] and [training]")
        require("measured" not in table.get("model", {}), "a recipe cannot set measured")
        settings = ARCHITECTURES[architecture].settings_type.parse(table.get("model", {}))
        return Recipe(architecture, settings, Training.parse(table.get("training", {})))
    except UnicodeDecodeError as error:
        raise ModelError(f"{path}: a recipe must be saved as UTF-8") from error
    except (ModelError, tomllib.TOMLDecodeError, OSError) as error:
        raise ModelError(f"{path}: {getattr(error, 'strerror', error)}") from error
