"""Fits the linear filter."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from wsisr.data.batches import Scanned, Simulated
from wsisr.data.simulation.scanner import Scanner, shrunk
from wsisr.models.linear_filter import BLURS, CODINGS, QUALITIES, REACH, SIDE, LinearFilter
from wsisr.models.tensors import centre, windows
from wsisr.records import SCALES, Degradation

CROP = 48
CHUNK = 32
EDGE = 2
"""Input pixels at a crop's edge, where the simulated blur had no context."""


def fit_kernel(low: Tensor, high: Tensor) -> Tensor:
    """The kernel that best turns `low` into `high`, twice as large, and leaves a flat colour as it is."""
    taps = 3 * SIDE * SIDE
    products = torch.zeros(taps, taps + 12, dtype=torch.float64)
    side = low.shape[-1] - 2 * (REACH + EDGE)
    for inputs, truths in zip(low.split(CHUNK), high.split(CHUNK), strict=True):
        # Neighbouring windows say much the same, so one in nine is enough.
        around = windows(centre(inputs, side + 2 * REACH).permute(0, 2, 3, 1), SIDE, 3).permute(
            0, 1, 2, 5, 3, 4
        )
        middle = around[..., REACH, REACH]
        phases = windows(centre(truths, 2 * side).permute(0, 2, 3, 1), 2, 6)
        wanted = (phases - middle[:, :, :, None, None]).flatten(3)
        rows = torch.cat([(around - middle[..., None, None]).flatten(3), wanted], 3)
        # PSNR is a mean of logarithms, so a crop counts in inverse proportion to its error.
        rows *= (wanted.square().mean((1, 2, 3), keepdim=True) + 8).rsqrt()
        rows = rows.flatten(0, 2)
        products += rows[:, :taps].T @ rows
    gram = products[:, :taps]
    ridge = torch.eye(taps) * (1e-6 * gram.diagonal().mean() + 1e-3)
    a, b, c, d = torch.linalg.solve(gram + ridge, products[:, taps:]).T.reshape(4, 3, 3, SIDE, SIDE)
    kernel = (a + b.flip(3) + c.flip(2) + d.flip(2, 3)) / 4
    kernel[:, :, REACH, REACH] -= kernel.sum((2, 3))
    return kernel.float()


def fit_simulated(linear: LinearFilter, data: Simulated, crops: int, seed: int) -> Iterator[float]:
    """Fits a kernel for every scale and degradation on the same crops, yielding the share done."""
    for which, scale in enumerate(SCALES):
        rng = np.random.default_rng(seed)
        highs, focused = [], []
        for chunk in range(max(1, crops // CHUNK)):
            truth = data.truths(rng, CHUNK, CROP * scale)
            highs.append(shrunk(truth, scale // 2))
            scanners = [Scanner(Degradation(blur), three_taps=chunk % 2 == 1) for blur in BLURS]
            focused.append(torch.stack([scanner.focus(truth, scale) for scanner in scanners]))
        high = torch.cat(highs)
        for blur, images in enumerate(torch.cat(focused, 1)):
            for coding, quality in np.ndindex(len(CODINGS), len(QUALITIES)):
                scanner = Scanner(Degradation(0, QUALITIES[quality], CODINGS[coding]))
                low = torch.cat([scanner.record(part, rng) for part in images.split(CHUNK)])
                kernel = fit_kernel(low, high)
                linear.first[which, coding, quality, blur] = (kernel + kernel.transpose(2, 3)) / 2
            yield (which + (blur + 1) / len(BLURS)) / len(SCALES)
    linear.later[:] = linear.first[:-1, 0, 0, 0]


def fit_scanned(linear: LinearFilter, data: Scanned, crops: int, seed: int) -> None:
    """Real scans show one degradation, which replaces whatever the model is told."""
    rng = np.random.default_rng(seed)
    for scale in data.scales:
        pairs = [
            data.draw(rng, scale, CHUNK // 4, CROP).ladder[:2] for _ in range(max(1, 4 * crops // CHUNK))
        ]
        linear.first[SCALES.index(scale)] = fit_kernel(
            *(torch.cat(rung) for rung in zip(*pairs, strict=True))
        )
