"""The training loop: the network first, keeping its best weights, and then its managers."""

from __future__ import annotations

import copy
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from wsisr.data.batches import Batch, Scanned, Simulated
from wsisr.evaluation.cases import restoration
from wsisr.models.devices import fastest_precision
from wsisr.models.rcnn.network import Rcnn
from wsisr.models.settings import Effort
from wsisr.models.star_rl.network import StarRl
from wsisr.training.actor_critic import ActorCritic
from wsisr.training.objective import Objective
from wsisr.training.optimiser import Optimiser
from wsisr.training.progress import Progress, load_state, save_state
from wsisr.training.rcnn import RcnnObjective
from wsisr.training.recipe import Training
from wsisr.training.star_rl import StarObjective
from wsisr.training.validation import Validation
from wsisr.upscaled.model import Model

VALIDATIONS = 6
SAVE_SECONDS = 20.0
MANAGERS_SHARE = 0.06
"""Of a time budget."""
MANAGERS_RATE = 0.004


@dataclass
class Loop:
    model: Model
    net: Rcnn | StarRl
    data: Simulated | Scanned
    validation: Validation
    training: Training
    shares: Mapping[int, float]
    """How often each scale is drawn."""
    seconds: float | None
    """The time budget, which takes the place of the recipe's steps."""
    device: torch.device
    progress: Progress
    report: Callable[[Progress], None]

    def __post_init__(self) -> None:
        # Training has no loss scaling, so it needs bfloat16's range even where inference uses float16.
        cuda = self.device.type == "cuda"
        modern = cuda and torch.cuda.is_bf16_supported(including_emulation=False)
        dtype = (torch.bfloat16 if modern else torch.float32) if cuda else fastest_precision(self.device)
        self.objective: Objective
        if isinstance(self.net, Rcnn):
            self.objective = RcnnObjective(self.net, self.training, dtype)
        else:
            kind = ActorCritic if self.training.method == "actor-critic" else StarObjective
            self.objective = kind(self.net, self.training, dtype)
        self.objective.to(self.device)

    def run(self, state: Path, identity: str) -> None:
        self.train_network(state, identity)
        self.train_managers()

    def train_network(self, state: Path, identity: str) -> None:
        optimiser = Optimiser(self.objective, self.training.learning_rate, self.training.muon_rate)
        self.best = copy.deepcopy(self.net.state_dict())
        if state.exists():
            self.progress, groups = load_state(state, identity)
            self.objective.load_state_dict(groups["weights"])
            optimiser.load(groups.get("optimiser", {}))
            self.best = groups["best"]
        progress = self.progress
        started, saved = time.monotonic() - progress.seconds, -SAVE_SECONDS
        checks = int(progress.share * VALIDATIONS) if progress.best is not None else -1
        while True:
            progress.seconds = time.monotonic() - started
            if self.seconds is None:
                progress.share = progress.step / self.training.steps if self.training.steps else 1.0
            else:
                progress.share = min(1.0, progress.seconds / max(1e-3, self.seconds * (1 - MANAGERS_SHARE)))
            if int(progress.share * VALIDATIONS) > checks:
                checks = int(progress.share * VALIDATIONS)
                self._validate()
            if progress.seconds - saved >= SAVE_SECONDS or progress.share == 1:
                saved = progress.seconds
                groups = {
                    "weights": self.objective.state_dict(),
                    "optimiser": optimiser.tensors(),
                    "best": self.best,
                }
                save_state(state, identity, progress, groups)
            self.report(progress)
            if progress.share == 1:
                break
            rng = np.random.default_rng([self.training.seed, 0, progress.step])
            optimiser.step(self.objective.loss(self._draw(rng), progress.share, rng), progress.share)
            progress.step += 1
        self.net.load_state_dict(self.best)

    def train_managers(self) -> None:
        managers = self.net.managers
        optimiser, started = Optimiser(managers, MANAGERS_RATE), time.monotonic()
        for step in range(self.training.manager_steps):
            share = step / self.training.manager_steps
            if self.seconds is not None:
                share = max(share, (time.monotonic() - started) / max(1e-3, self.seconds * MANAGERS_SHARE))
            if share >= 1:
                break
            batch = self._draw(np.random.default_rng([self.training.seed, 1, step]))
            optimiser.step(self.objective.manager_loss(managers, batch), share)

    def _draw(self, rng: np.random.Generator) -> Batch:
        shares = np.array(list(self.shares.values()))
        scale = int(rng.choice(list(self.shares), p=shares / shares.sum()))
        return self.data.draw(rng, scale, self.training.batch, self.objective.side(scale)).to(self.device)

    def _validate(self) -> None:
        """With tpM off, because it has not yet learned about these weights."""
        progress = self.progress
        progress.gains = self.validation.gains(restoration(self.model, Effort(threshold=0), str(self.device)))
        progress.gain = self.validation.overall(progress.gains)
        if progress.best is None or progress.gain > progress.best or self.training.keep == "last":
            progress.best, self.best = progress.gain, copy.deepcopy(self.net.state_dict())
