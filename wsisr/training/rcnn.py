"""What the RCNN minimises."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from wsisr.data.batches import Batch
from wsisr.models import linear_filter
from wsisr.models.conditions import condition
from wsisr.models.managers import CELL
from wsisr.models.rcnn.network import Rcnn
from wsisr.models.rcnn.stages import StageResult, margin_of, run_stages
from wsisr.models.tensors import centre
from wsisr.training.objective import Objective, error, log_error
from wsisr.training.recipe import Training


class RcnnObjective(Objective):
    def __init__(self, net: Rcnn, training: Training, dtype: torch.dtype) -> None:
        super().__init__(training, dtype)
        self.net = net

    def side(self, scale: int) -> int:
        return 2 * self.recipe.crop // scale + 2 * margin_of(self.net.settings, scale)

    def loss(self, batch: Batch, progress: float, rng: np.random.Generator) -> Tensor:
        full = rng.random() < self.recipe.full_share
        stages = self.net.stages(batch.scale, batch.told, self.dtype, full)
        filtered = stages[0].kernel.of_crops(batch.scan, self.net.settings.measured)
        results = run_stages(stages, filtered, batch.ladder[1:-1] if full else ())
        losses = [self._stage_loss(*pair) for pair in zip(results, batch.ladder[1:], strict=True)]
        return torch.stack(losses[-1 - self.recipe.intermediates :]).mean()

    def _stage_loss(self, result: StageResult, truth: Tensor) -> Tensor:
        image, weight = result.image, self.recipe.mse_weight
        loss = log_error(error(image, truth))
        if weight < 1:
            loss = weight * loss + (1 - weight) * (1 - _ssim(image, centre(truth, image.shape[-1]))).log()
        if self.recipe.drift_weight:
            drift = (
                result.correction[:, : linear_filter.DIFFERENCES].float().mean((2, 3)) * linear_filter.UNIT
            )
            loss = loss + self.recipe.drift_weight * drift.square().mean()
        return loss

    def outcome(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        truth = batch.ladder[1]
        with torch.no_grad():
            stages = self.net.stages(batch.scale, batch.told, self.dtype)
            filtered = stages[0].kernel.of_crops(batch.scan, self.net.settings.measured)
            worked = next(run_stages(stages, filtered)).image
        crop = worked.shape[-1] // (2 * CELL) * CELL
        known = condition(batch.told, batch.scale, worked.device)
        features = self.net.managers.survey(centre(filtered.details, crop), known, crop, crop)
        return features, error(filtered.doubled(), truth), error(worked, truth)


def _ssim(image: Tensor, truth: Tensor) -> Tensor:
    a, b, aa, bb, ab = (F.avg_pool2d(x, 7, 1) for x in (image, truth, image**2, truth**2, image * truth))
    luminance = (2 * a * b + 2.55**2) / (a * a + b * b + 2.55**2)
    structure = (2 * (ab - a * b) + 7.65**2) / (aa - a * a + bb - b * b + 7.65**2)
    return (luminance * structure).mean().clamp(max=0.9999)
