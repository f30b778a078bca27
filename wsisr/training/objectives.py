"""What each network minimises, and then what its managers learn about it."""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wsisr.data.batches import Batch
from wsisr.models import linear_filter
from wsisr.models.layers import told
from wsisr.models.managers import Managers
from wsisr.models.rcnn.network import Rcnn, StageResult, run_stages
from wsisr.models.star_rl import actions
from wsisr.models.star_rl.network import Agents, StarRl, State
from wsisr.models.tensors import centre
from wsisr.training.recipe import Training

FLOOR = 1.0
"""Squared grey levels added to an error before its logarithm, so that bare glass does not dominate."""
TOLL = 0.15
"""Squared grey levels of any gain that do not count, so that smoothing the noise of glass is not worth it."""


def log_error(squared: Tensor) -> Tensor:
    """The batch's mean of log MSE, which is what mean PSNR rewards."""
    return (squared.flatten(1).mean(1) + FLOOR).log().mean()


def error(image: Tensor, truth: Tensor) -> Tensor:
    return (image - centre(truth, image.shape[-1])).square()


class Objective(nn.Module, ABC):
    """Holds the network and anything else that is trained with it."""

    def __init__(self, training: Training, dtype: torch.dtype) -> None:
        super().__init__()
        self.recipe, self.dtype = training, dtype

    @abstractmethod
    def side(self, scale: int) -> int:
        """Of an input crop, with its context."""

    @abstractmethod
    def loss(self, batch: Batch, progress: float, rng: np.random.Generator) -> Tensor: ...

    @abstractmethod
    def outcome(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """The managers' features at each place, and the squared errors before and after the work."""

    def manager_loss(self, managers: Managers, batch: Batch) -> Tensor:
        """spM learns each place's gain, and tpM whether that exceeds the cost (equation 5)."""
        features, *errors = self.outcome(batch)
        before, after = (F.adaptive_avg_pool2d(each.mean(1), features.shape[1]) + FLOOR for each in errors)
        gain = 10 * (before / (after + TOLL)).log10()
        worth = F.binary_cross_entropy_with_logits(
            managers.worth(features), (gain > self.recipe.cost_db).float()
        )
        return worth + F.smooth_l1_loss(managers.rating(features), 4 * gain)


class RcnnObjective(Objective):
    def __init__(self, net: Rcnn, training: Training, dtype: torch.dtype) -> None:
        super().__init__(training, dtype)
        self.net = net

    def side(self, scale: int) -> int:
        return self.recipe.crop + 2 * self.net.margin(2)

    def loss(self, batch: Batch, progress: float, rng: np.random.Generator) -> Tensor:
        full = rng.random() < self.recipe.full_share
        stages = self.net.stages(batch.scale, batch.degradation, self.dtype, full)
        guide = linear_filter.guide_of(batch.ladder[0], stages[0].kernel)
        limit = self.side(2) - self.recipe.crop // 8 * 2
        results = run_stages(stages, batch.ladder[: -1 if full else 1], guide, limit)
        losses = [self._stage_loss(*pair) for pair in zip(results, batch.ladder[1:], strict=True)]
        return torch.stack(losses[-1 - self.recipe.intermediates :]).mean()

    def _stage_loss(self, result: StageResult, truth: Tensor) -> Tensor:
        image, weight = result.image, self.recipe.mse_weight
        loss = log_error(error(image, truth))
        if weight < 1:
            loss = weight * loss + (1 - weight) * (1 - _ssim(image, centre(truth, image.shape[-1]))).log()
        if self.recipe.drift_weight:
            drift = result.correction[:, : linear_filter.DETAIL].float().mean((2, 3)) * linear_filter.UNIT
            loss = loss + self.recipe.drift_weight * drift.square().mean()
        return loss

    def outcome(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        low, truth = batch.ladder[:2]
        with torch.no_grad():
            stages = self.net.stages(batch.scale, batch.degradation, self.dtype)
            guide = linear_filter.guide_of(low, stages[0].kernel)
            worked = next(run_stages(stages, [low], guide)).image
        crop = self.recipe.crop
        guide = centre(guide, crop)
        features = self.net.managers.survey(
            guide, told(batch.degradation, batch.scale, low.device), crop, crop
        )
        return features, error(linear_filter.doubled(low, guide), truth), error(worked, truth)


class StarObjective(Objective):
    """Every action's result is known in training, so the worker follows the exact expectation."""

    def __init__(self, net: StarRl, training: Training, dtype: torch.dtype) -> None:
        super().__init__(training, dtype)
        self.net = net

    def side(self, scale: int) -> int:
        patch = self.net.settings.patch // scale
        return max(1, round(self.recipe.crop / patch)) * patch + 2 * self.net.margin(scale)

    def begin(self, batch: Batch) -> tuple[Agents, State, Tensor]:
        agents = Agents(self.net, batch.scale, batch.degradation, self.dtype)
        state = agents.begin(batch.ladder[0])
        return agents, state, centre(batch.ladder[-1], state.image.shape[-1] - 2 * actions.REACH)

    def loss(self, batch: Batch, progress: float, rng: np.random.Generator) -> Tensor:
        agents, state, truth = self.begin(batch)
        guided, losses = self.net.settings.policy == "guided", []
        for _ in range(self.net.settings.steps):
            missing = truth - centre(state.image, truth.shape[-1])
            proposal = agents.propose(state)
            if guided:
                losses.append(log_error((missing - proposal.output).square()))
                if progress < self.recipe.warm_share:
                    break
            response = actions.responses(state.image)
            costs = agents.costs(proposal, response)
            multiple = actions.multiples(proposal.strengths, agents.nudge)[:, :, None, None]
            along = actions.by_action((response * missing[:, None]).mean(2))
            length = actions.by_action(response.square().mean(2))
            policy = torch.softmax(-costs * (8 / agents.nudge if guided else 1), 1)
            expected = (policy * multiple * (multiple * length - 2 * along)).sum(1) + missing.square().mean(1)
            losses.append(log_error(expected))
            if not guided:
                losses.append(-0.01 * (1 - progress) * torch.special.entr(policy + 1e-9).sum(1).mean())
            with torch.no_grad():
                agents.act(state, response, proposal.strengths, actions.cheapest(costs.clone()))
        return torch.stack(losses).sum()

    def outcome(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        with torch.no_grad():
            agents, state, truth = self.begin(batch)
        features, before = agents.survey(state), error(centre(state.image, truth.shape[-1]), truth)
        with torch.no_grad():
            for _ in range(self.net.settings.steps):
                agents.step(state)
        return features, before, error(centre(state.image, truth.shape[-1]), truth)


def _ssim(image: Tensor, truth: Tensor) -> Tensor:
    a, b, aa, bb, ab = (F.avg_pool2d(x, 7, 1) for x in (image, truth, image**2, truth**2, image * truth))
    luminance = (2 * a * b + 2.55**2) / (a * a + b * b + 2.55**2)
    structure = (2 * (ab - a * b) + 7.65**2) / (aa - a * a + bb - b * b + 7.65**2)
    return (luminance * structure).mean().clamp(max=0.9999)
