"""Muon for the convolutions of a trunk, Adam for everything else."""

from collections import defaultdict
from collections.abc import Mapping

import torch
from torch import Tensor, nn

WARM_UP = 0.02


class Optimiser:
    def __init__(self, module: nn.Module, learning_rate: float, muon_rate: float = 0.0) -> None:
        named = {name: each for name, each in module.named_parameters() if each.requires_grad}
        matrices = [
            named.pop(name) for name in list(named) if muon_rate and ".trunk." in name and "matrix" in name
        ]
        self.parameters = [*named.values(), *matrices]
        self.parts: list[torch.optim.Optimizer] = [
            torch.optim.Adam(named.values(), learning_rate, betas=(0.9, 0.99), fused=True)
        ]
        if matrices:
            self.parts.append(torch.optim.Muon(matrices, muon_rate, weight_decay=0.02))

    def step(self, loss: Tensor, progress: float) -> None:
        """The rate rises over the first steps, then falls in a straight line to nothing."""
        loss.backward()
        if nn.utils.clip_grad_norm_(self.parameters, 1.0, foreach=True).isfinite():
            for part in self.parts:
                part.param_groups[0]["lr"] = part.defaults["lr"] * min(
                    progress / WARM_UP + 0.02, 1 - progress
                )
                part.step()
        for part in self.parts:
            part.zero_grad()

    def tensors(self) -> dict[str, Tensor]:
        return {
            f"{number}/{index}/{name}": value
            for number, part in enumerate(self.parts)
            for index, state in part.state_dict()["state"].items()
            for name, value in state.items()
        }

    def load(self, tensors: Mapping[str, Tensor]) -> None:
        for number, part in enumerate(self.parts):
            state: dict[int, dict[str, Tensor]] = defaultdict(dict)
            for key, value in tensors.items():
                owner, index, name = key.split("/")
                if int(owner) == number:
                    state[int(index)][name] = value
            part.load_state_dict({**part.state_dict(), "state": dict(state)})
