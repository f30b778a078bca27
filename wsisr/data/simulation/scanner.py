"""Simulates a coarser scanner on batches of training crops: batch × RGB × side × side, in grey levels."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache

import imagecodecs
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from wsisr.records import LOSSLESS, MAX_BLUR, WAVELET_QUALITY, Coding, Degradation

THREE_TAP_LIMIT = 0.8
"""The widest σ, in the true image's pixels, that three taps can have and still peak in the middle."""


@dataclass(frozen=True)
class Scanner:
    """A simulated scanner. A model is told `degradation` and must cope with the rest."""

    degradation: Degradation
    three_taps: bool = False
    """Whether the blur is three taps wide, like the STAR-RL paper's, rather than a whole Gaussian."""
    noise: float = 0.0
    wavelet_db: float = 0.0
    """If set, the file is JPEG 2000 of this PSNR."""

    @classmethod
    def random(cls, rng: np.random.Generator, lossless_share: float) -> Scanner:
        blur = rng.choice([0, rng.uniform(0.1, 0.5), rng.uniform(0.5, MAX_BLUR)], p=[0.24, 0.7, 0.06])
        quality = rng.uniform(65, 95) if rng.random() < 0.8 else rng.uniform(25, 65)
        codings: list[Coding] = ["rgb", "subsampled", "rgb", "ycbcr", "ycbcr"]
        lossy = np.array([35, 11, 4, 3])  # The last is JPEG 2000.
        kind = rng.choice(len(codings), p=[lossless_share, *(1 - lossless_share) * lossy / lossy.sum()])
        quality = {0: LOSSLESS, 4: WAVELET_QUALITY}.get(kind, round(quality))
        scanner = cls(Degradation(float(blur), quality, codings[kind]), three_taps=rng.random() < 0.5)
        if rng.random() < (0.2 if kind else 0.06):
            scanner = replace(scanner, noise=rng.uniform(0, 3))
        return replace(scanner, wavelet_db=rng.uniform(33, 42)) if kind == 4 else scanner

    def scan(self, truth: Tensor, scale: int, rng: np.random.Generator) -> Tensor:
        return self.record(self.focus(truth, scale), rng)

    def focus(self, truth: Tensor, scale: int) -> Tensor:
        return shrunk(truth, scale, self.degradation.blur * scale, self.three_taps)

    def record(self, image: Tensor, rng: np.random.Generator) -> Tensor:
        """Adds the noise, rounds to 8 bits and compresses."""
        if self.noise:
            image = image + self.noise * torch.from_numpy(rng.standard_normal(image.shape, np.float32))
        pixels = image.clamp(0, 255).round().to(torch.uint8).permute(0, 2, 3, 1).contiguous()
        strip, loss = pixels.flatten(0, 1).numpy(), self.degradation
        if self.wavelet_db:
            coded = imagecodecs.jpeg2k_encode(strip, level=round(self.wavelet_db), reversible=False)
            strip = imagecodecs.jpeg2k_decode(coded)
        elif loss.quality < LOSSLESS or loss.coding != "rgb":
            coded = imagecodecs.jpeg8_encode(
                strip,
                level=round(loss.quality),
                outcolorspace="RGB" if loss.coding == "rgb" else "YCbCr",
                subsampling="420" if loss.coding == "subsampled" else "444",
            )
            strip = imagecodecs.jpeg8_decode(coded)
        return torch.from_numpy(strip).view(pixels.shape).permute(0, 3, 1, 2).float()


def shrunk(image: Tensor, factor: int, sigma: float = 0.0, three_taps: bool = False) -> Tensor:
    """A Gaussian blur and then Pillow's bicubic reduction, as one matrix for each axis."""
    matrix = _bicubic_matrix(image.shape[-1], factor)
    if sigma:
        if three_taps and sigma <= THREE_TAP_LIMIT:
            taps = torch.tensor([sigma**2 / 2, 1 - sigma**2, sigma**2 / 2])
        else:
            reach = int(4 * sigma + 1)
            taps = torch.exp(-0.5 * (torch.arange(-reach, reach + 1) / sigma) ** 2)
        matrix = F.conv1d(matrix[:, None], taps[None, None], padding="same")[:, 0]
        matrix = matrix / matrix.sum(1, keepdim=True)
    return matrix @ (image @ matrix.T)


def restained(image: Tensor, rng: np.random.Generator) -> Tensor:
    """Other stains and lamps, and now and then faint tissue, bare glass or a black background."""
    count = len(image)
    mixing, offset = np.tile(np.eye(3), (count, 1, 1)), np.zeros((count, 3))
    for index, luck in enumerate(rng.random(count)):
        if luck < 0.5:
            mixing[index] = np.eye(3) * rng.uniform(0.7, 1.1) + rng.normal(0, 0.05, (3, 3))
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


@cache
def _bicubic_matrix(side: int, factor: int) -> Tensor:
    identity = torch.eye(side)[None, None]
    return F.interpolate(identity, (side // factor, side), mode="bicubic", antialias=True)[0, 0]
