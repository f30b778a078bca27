"""Varies the colours of true images: batch × RGB × side × side, in grey levels."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor


def restained(image: Tensor, rng: np.random.Generator) -> Tensor:
    """Other stains and lamps, and now and then faint tissue, bare glass or a black background."""
    count = len(image)
    mixing, offset = np.tile(np.eye(3), (count, 1, 1)), np.zeros((count, 3))
    for index, luck in enumerate(rng.random(count)):
        if luck < 0.5:
            mixing[index] = np.eye(3) * rng.uniform(0.6, 1.25) + rng.normal(0, 0.05, (3, 3))
        if luck < 0.08:
            mixing[index] = mixing[index][rng.permutation(3)]
        if luck < 0.03:
            mixing[index] *= rng.uniform(0, 0.3)
        # Stain absorbs, so white is the point that stays put.
        offset[index] = (1 - mixing[index].sum(1)) * rng.uniform(215, 255)
        if luck > 0.985:
            mixing[index], offset[index] = -np.diag(rng.random(3)), 0
            offset[index] = -mixing[index].sum(1) * rng.uniform(120, 220)
    matrix, shift = torch.tensor(mixing, dtype=torch.float32), torch.tensor(offset, dtype=torch.float32)
    return torch.baddbmm(shift[:, :, None], matrix, image.flatten(2)).view(image.shape).clamp_(0, 255)


def vivid(image: Tensor, rng: np.random.Generator) -> Tensor:
    """With stronger colours. Mostly one channel also passes nearly whole, as red does through pure eosin."""
    image = torch.lerp(image.mean(1, keepdim=True), image, rng.uniform(1, 2.2))
    if rng.random() < 0.7:
        absorbed = np.array([rng.uniform(0.1, 0.6), rng.uniform(0.7, 1.1), rng.uniform(0.4, 1)], np.float32)
        if rng.random() < 0.3:
            rng.shuffle(absorbed)
        image = 255 - (255 - image) * torch.from_numpy(absorbed)[:, None, None]
    return image.clamp_(0, 255)


def with_glass(image: Tensor, rng: np.random.Generator) -> Tensor:
    """With bare glass in place of some of the tissue, of which training images have little."""
    height = torch.from_numpy(rng.random((1, 1, 3, 3), np.float32))
    height = F.interpolate(height, image.shape[2:], mode="bilinear", align_corners=True)
    bare = ((height - rng.uniform(0.25, 0.6)) * rng.uniform(20, 150)).clamp_(0, 1)
    return torch.lerp(image, glass_colour(rng), bare)


def glass_colour(rng: np.random.Generator) -> Tensor:
    return torch.tensor(rng.normal(rng.uniform(205, 250), 3, (1, 3, 1, 1)).clip(0, 255), dtype=torch.float32)
