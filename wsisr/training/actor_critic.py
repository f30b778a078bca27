"""The STAR-RL paper's own training (algorithm 1): sampled actions and goals, judged by learned values."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wsisr.data.batches import Batch
from wsisr.models.managers import Managers
from wsisr.models.star_rl import actions
from wsisr.models.star_rl.agents import Agents, Places, State, margin_of
from wsisr.models.star_rl.network import StarRl
from wsisr.models.tensors import centre
from wsisr.records import STRENGTHS
from wsisr.training.recipe import Training
from wsisr.training.star_rl import StarObjective

# The paper leaves these weights out; they are the ones that its authors use.
VALUE, ENTROPY, STRENGTH = 0.25, 0.1, 0.5


class ActorCritic(StarObjective):
    def __init__(self, net: StarRl, training: Training, dtype: torch.dtype) -> None:
        super().__init__(net, training, dtype)
        width = net.settings.width
        self.pixel_critic = nn.Sequential(
            nn.Linear(width + len(STRENGTHS), width), nn.ReLU(), nn.Linear(width, 1)
        )
        self.tile_critic = nn.Linear(Managers.WIDTH, 1)

    def side(self, scale: int) -> int:
        return self.net.settings.tile_output_px // scale + 2 * margin_of(self.net.settings, scale)

    def loss(self, batch: Batch, progress: float, rng: np.random.Generator) -> Tensor:
        agents, tiles, _ = self.begin(batch)
        truths = State(tiles.details, centre(batch.ladder[-1], tiles.image.shape[-1]))
        episode = torch.arange(len(tiles.image), device=tiles.image.device)
        losses, rewards, values, chances = [], [], [], []
        for _ in range(self.net.settings.budget):
            features = agents.survey(tiles)
            goals = agents.goals(features).flatten(1).log_softmax(1)
            goal = _sampled(goals, rng)
            places = Places(episode, goal // features.shape[2], goal % features.shape[2])
            patches, truth = agents.cut(tiles, places), agents.cut(truths, places).image
            loss, reward = self._inner_loop(
                agents, patches, centre(truth, self.net.settings.patch), progress, rng
            )
            agents.paste(tiles, places, patches)
            worth = self.net.managers.worth(features[places].detach())
            losses += [loss, F.binary_cross_entropy_with_logits(worth, (reward > 0).float())]  # Equation 5
            rewards.append(reward)
            values.append(self.tile_critic(features.mean((1, 2)))[:, 0])
            chances.append(goals[episode, goal])
        losses += self._judged(rewards, values, chances)  # Equations 1, 3 and 4
        return torch.stack(losses).sum() / self.net.settings.budget

    def _inner_loop(
        self, agents: Agents, patches: State, truth: Tensor, progress: float, rng: np.random.Generator
    ) -> tuple[Tensor, Tensor]:
        """The worker's loss, and each patch's total reward."""
        losses, rewards, values, chances = [], [], [], []

        def distance() -> Tensor:
            return (centre(patches.image, truth.shape[-1]) - truth).abs().mean(1)

        for _ in range(self.net.settings.steps):
            proposal, response = agents.propose(patches), actions.responses(patches.image)
            policy = (-agents.costs(proposal, response)).log_softmax(1)
            chosen, before = _sampled(policy, rng), distance()
            with torch.no_grad():
                agents.act(patches, response, proposal.strengths, chosen)
            rewards.append(before - distance())
            chances.append(policy.gather(1, chosen[:, None])[:, 0])
            losses.append(ENTROPY * (policy.exp() * policy).sum(1).mean())
            seen, strengths = proposal.features.float(), proposal.strengths / agents.limits
            value = self.pixel_critic(_joined(seen, strengths.detach())).permute(0, 3, 1, 2)
            values.append(F.interpolate(value, scale_factor=float(agents.scale))[:, 0])
            if progress >= self.recipe.warm_share:  # Equation 6, which moves the strengths alone.
                frozen = {name: weight.detach() for name, weight in self.pixel_critic.named_parameters()}
                hoped = torch.func.functional_call(
                    self.pixel_critic, frozen, _joined(seen.detach(), strengths)
                )
                losses.append(-STRENGTH * hoped.mean())
        losses += self._judged(rewards, values, chances)  # Equation 2
        return torch.stack(losses).sum(), torch.stack(rewards).sum(0).mean((1, 2))

    def _judged(self, rewards: list[Tensor], values: list[Tensor], chances: list[Tensor]) -> list[Tensor]:
        """The value and policy losses of each step, against its discounted return."""
        losses, total = [], torch.zeros_like(rewards[0])
        for reward, value, chance in reversed(list(zip(rewards, values, chances, strict=True))):
            total = reward + self.recipe.discount * total
            advantage = total - value
            losses.append(VALUE * advantage.square().mean() - (advantage.detach() * chance).mean())
        return losses


def _joined(features: Tensor, strengths: Tensor) -> Tensor:
    pixels = features.permute(0, 2, 3, 1)
    return torch.cat([pixels, strengths[:, None, None].expand(*pixels.shape[:3], -1)], 3)


def _sampled(log_policy: Tensor, rng: np.random.Generator) -> Tensor:
    """Draws along dimension 1, from the step's own generator so that a resumed run draws the same."""
    cumulative = log_policy.detach().exp().cumsum(1)
    luck = torch.from_numpy(rng.random(cumulative[:, :1].shape, np.float32)).to(cumulative.device)
    return (cumulative < luck).sum(1).clamp_(max=log_policy.shape[1] - 1)
