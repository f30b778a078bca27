"""What a network minimises, and then what its managers learn about it."""

from abc import ABC, abstractmethod

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wsisr.data.batches import Batch
from wsisr.models.managers import Managers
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
