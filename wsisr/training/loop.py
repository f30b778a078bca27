"""The training loop: the network first, keeping its best weights, and then its managers."""

from __future__ import annotations

import copy
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from wsisr.data.batches import Batch, cropped
from wsisr.models.devices import fastest_precision
from wsisr.models.rcnn.network import Rcnn
from wsisr.models.star_rl.network import StarRl
from wsisr.training.actor_critic import ActorCritic
from wsisr.training.lessons import Lessons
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
SCANS = 4
"""In a step. Each has its own measures, and so its own weights."""


@dataclass
class Loop:
    model: Model
    net: Rcnn | StarRl
    lessons: Lessons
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
            batches = self._draw(rng, progress.step)
            losses = [self.objective.loss(batch, progress.share, rng) for batch in batches]
            optimiser.step(torch.stack(losses).mean(), progress.share)
            progress.step += 1
        self.net.load_state_dict(self.best)

    def train_managers(self) -> None:
        managers, self.lessons = self.net.managers, self.lessons.untaught()
        optimiser, started = Optimiser(managers, MANAGERS_RATE), time.monotonic()
        for step in range(self.training.manager_steps):
            share = step / self.training.manager_steps
            if self.seconds is not None:
                share = max(share, (time.monotonic() - started) / max(1e-3, self.seconds * MANAGERS_SHARE))
            if share >= 1:
                break
            batches = self._draw(np.random.default_rng([self.training.seed, 1, step]), step)
            losses = [self.objective.manager_loss(managers, batch) for batch in batches]
            optimiser.step(torch.stack(losses).mean(), share)

    def _draw(self, rng: np.random.Generator, step: int) -> list[Batch]:
        total, batches = sum(self.shares.values()), []
        shares = {scale: share / total for scale, share in self.shares.items()}
        for crops in np.array_split(range(self.training.batch), min(SCANS, self.training.batch)):
            scale = int(rng.choice(list(shares), p=list(shares.values())))
            side = self.objective.side(scale)
            ladder = self.lessons.ladder(rng, scale, side, step * SCANS * shares[scale])
            batches.append(cropped(ladder, rng, scale, len(crops), side).to(self.device))
        return batches

    def _validate(self) -> None:
        """With tpM off, because it has not yet learned about these weights."""
        progress = self.progress
        progress.gains = self.validation.gains(self.model, threshold=0)
        progress.gain = self.validation.overall(progress.gains)
        if progress.best is None or progress.gain > progress.best or self.training.keep == "last":
            progress.best, progress.best_step = progress.gain, progress.step
            self.best = copy.deepcopy(self.net.state_dict())
