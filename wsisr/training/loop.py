"""The training loop: the network first, keeping its best weights, and then its managers."""

import copy
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np
import torch

from wsisr.data.batches import Batch, cropped
from wsisr.models.devices import training_float
from wsisr.models.rcnn.network import Rcnn
from wsisr.models.star_rl.network import StarRl
from wsisr.training.actor_critic import ActorCritic
from wsisr.training.lessons import Lessons, Step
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
        dtype = training_float(self.device)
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
        batches = self._batches(progress.step, managers=False)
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
            batch, rng = next(batches)
            optimiser.step(self.objective.loss(batch, progress.share, rng), progress.share)
            progress.step += 1
        self.net.load_state_dict(self.best)

    def train_managers(self) -> None:
        managers, steps = self.net.managers, self.training.manager_steps
        optimiser, started = Optimiser(managers, MANAGERS_RATE), time.monotonic()
        for step, (batch, _) in zip(range(steps), self._batches(0, managers=True), strict=False):
            share = step / steps
            if self.seconds is not None:
                share = max(share, (time.monotonic() - started) / max(1e-3, self.seconds * MANAGERS_SHARE))
            if share >= 1:
                break
            optimiser.step(self.objective.manager_loss(managers, batch), share)

    def _batches(self, first: int, managers: bool) -> Iterator[tuple[Batch, np.random.Generator]]:
        """Each depends only on the number of its step, so that a resumed run gets the same."""
        total, size = sum(self.shares.values()), self.training.batch
        shares = {scale: share / total for scale, share in self.shares.items()}

        def step(number: int) -> Step:
            rng = np.random.default_rng([self.training.seed, managers, number])
            scale = int(rng.choice(list(shares), p=list(shares.values())))
            return Step(rng, scale, self.objective.side(scale), number * size * shares[scale])

        for (rng, scale, side, _), lessons in self.lessons.given(map(step, count(first)), size, not managers):
            yield cropped(lessons, rng, scale, side, self.device), rng

    def _validate(self) -> None:
        """With tpM off, because it has not yet learned about these weights."""
        progress = self.progress
        progress.gains = self.validation.gains(self.model, threshold=0)
        progress.gain = self.validation.overall(progress.gains)
        if progress.best is None or progress.gain > progress.best or self.training.keep == "last":
            progress.best, progress.best_step = progress.gain, progress.step
            self.best = copy.deepcopy(self.net.state_dict())
