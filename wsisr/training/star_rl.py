"""What the shipped STAR-RL minimises."""

import numpy as np
import torch
from torch import Tensor

from wsisr.data.batches import Batch
from wsisr.models.star_rl import actions
from wsisr.models.star_rl.agents import Agents, State, margin_of
from wsisr.models.star_rl.network import StarRl
from wsisr.models.tensors import centre
from wsisr.training.objective import Objective, error, log_error
from wsisr.training.recipe import Training


class StarObjective(Objective):
    """Every action's result is known in training, so the worker follows the exact expectation."""

    def __init__(self, net: StarRl, training: Training, dtype: torch.dtype) -> None:
        super().__init__(training, dtype)
        self.net = net

    def side(self, scale: int) -> int:
        patch = self.net.settings.patch
        return max(1, round(2 * self.recipe.crop / patch)) * patch // scale + 2 * margin_of(
            self.net.settings, scale
        )

    def begin(self, batch: Batch) -> tuple[Agents, State, Tensor]:
        agents = self.net.agents(batch.scale, batch.told, self.dtype)
        state = agents.begin(batch.scan)
        state.image = state.image.contiguous()  # The actions are faster on planes.
        return agents, state, centre(batch.ladder[-1], state.image.shape[-1] - 2 * actions.REACH)

    def loss(self, batch: Batch, progress: float, rng: np.random.Generator) -> Tensor:
        agents, state, truth = self.begin(batch)
        guided, losses = self.net.settings.policy == "guided", []
        for _ in range(self.net.settings.steps):
            missing = truth - centre(state.image, truth.shape[-1])
            proposal = agents.propose(state)
            if guided:
                losses.append(log_error((missing - proposal.output).square()))
                losses.append(self.recipe.drift_weight * proposal.output.mean((2, 3)).square().mean())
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
