"""spM, which rates places, and tpM, which says whether a place is worth working, before any work."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wsisr.models.integers import centred
from wsisr.models.linear_filter import DIFFERENCES
from wsisr.models.tensors import by_rows

CELL = 8
"""Input pixels whose statistics are pooled before the first layer."""


class Managers(nn.Module):
    WIDTH = 24

    def __init__(self, channels: int, conditions: int) -> None:
        super().__init__()
        width, self.conditions = self.WIDTH, conditions
        self.cells = nn.Sequential(
            nn.Linear(channels + 3 + conditions, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()
        )
        self.spatial = nn.Linear(width, 1)
        self.temporal = nn.Sequential(nn.Linear(width + 1, width), nn.ReLU(), nn.Linear(width, 1))

    def survey(self, details: Tensor, condition: Tensor, side: int, step: int) -> Tensor:
        """Batch × row × column × features, for places `side` input pixels square and `step` apart."""
        cell = math.gcd(CELL, side, step)
        # Two rows of a cell tell enough of its detail, and one pixel of its colour.
        skip = max(1, cell // 2)
        sample, steps = centred(details[:, :, skip // 2 :: skip])
        energy = (F.avg_pool2d(sample.abs(), (cell // skip, cell)) * steps + 0.01).log() / 2 + 1
        middles = centred(details[:, :, cell // 2 :: cell, cell // 2 :: cell])[0] * steps
        cells = torch.cat([energy, middles[:, DIFFERENCES : DIFFERENCES + 3]], 1).permute(0, 2, 3, 1)
        known = condition[..., None, None, : self.conditions].expand(*cells.shape[:3], -1)
        features = self.cells(torch.cat([cells, known], 3)).permute(0, 3, 1, 2)
        rows = F.avg_pool2d(features, (side // cell, 1), (step // cell, 1))
        return F.avg_pool2d(rows, (1, side // cell), (1, step // cell)).permute(0, 2, 3, 1)

    def rating(self, features: Tensor) -> Tensor:
        """spM's rating of each place."""
        return self.spatial(features)[..., 0]

    def worth(self, features: Tensor) -> Tensor:
        """tpM's logit that working a place gains more than it costs."""
        return self.temporal(torch.cat([features, self.spatial(features).detach()], -1))[..., 0]

    def probability(self, features: Tensor) -> Tensor:
        """`worth` as a probability, for inference."""
        rows = features.flatten(0, -2)
        return by_rows(lambda each: self.worth(each).sigmoid(), rows).view(features.shape[:-1])
