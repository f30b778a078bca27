"""Draws training batches, from images degraded on the fly or from real scans."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from wsisr.data.samples import Sample
from wsisr.data.simulation.scanner import Scanner, restained
from wsisr.geometry import Region
from wsisr.models.linear_filter import stage_count
from wsisr.models.tensors import resize, to_float, to_pixels
from wsisr.records import SCALES, Degradation, Pixels
from wsisr.slides.regions import mirrored_crop

SHRUNK_SHARE = 0.3
"""Of crops that are reduced by up to 2 first, for the look of a lower magnification."""


@dataclass(frozen=True)
class Batch:
    """Crops that all went through the same degradation, so that one set of weights serves them."""

    ladder: list[Tensor]
    """The input, then the truth at each doubling, all of the same area."""
    degradation: Degradation

    @property
    def scale(self) -> int:
        return 1 << (len(self.ladder) - 1)

    def to(self, device: torch.device) -> Batch:
        first = self.ladder[0].contiguous(memory_format=torch.channels_last)
        return Batch([image.to(device) for image in (first, *self.ladder[1:])], self.degradation)


class Simulated:
    scales = SCALES

    def __init__(self, samples: Sequence[Sample], lossless_share: float) -> None:
        self.lossless_share = lossless_share
        self.images = [image for sample in samples for image in sample.images]
        areas = np.array([image.size for image in self.images])
        self.shares = areas / areas.sum()

    def truths(self, rng: np.random.Generator, count: int, side: int) -> Tensor:
        crops = torch.empty(count, 3, side, side)
        for crop, index in zip(crops, rng.choice(len(self.images), count, p=self.shares), strict=True):
            image = self.images[index]
            room = min(2, min(image.shape[:2]) / side)
            taken = int(side * rng.uniform(1, room)) if room > 1 and rng.random() < SHRUNK_SHARE else side
            pixels = mirrored_crop(image, _place(rng, image, taken))
            if taken > side:
                pixels = resize(torch.tensor(pixels)[None], side, side, "bicubic")[0].numpy()
            crop.numpy()[:] = _turned(pixels, int(rng.integers(8)))
        return restained(crops, rng)

    def draw(self, rng: np.random.Generator, scale: int, count: int, side: int) -> Batch:
        truth, scanner = self.truths(rng, count, side * scale), Scanner.random(rng, self.lossless_share)
        sides = [side << stage for stage in range(1, stage_count(scale))]
        pixels = to_pixels(truth) if sides else truth
        between = [to_float(resize(pixels, each, each, "bicubic")) for each in sides]
        return Batch([scanner.scan(truth, scale, rng), *between, truth], scanner.degradation)


class Scanned:
    def __init__(self, samples: Sequence[Sample], blur: float) -> None:
        self.ladders, self.blur = [ladder for sample in samples for ladder in sample.ladders], blur
        self.scales = tuple(scale for scale in SCALES if any(scale in each.images for each in self.ladders))

    def draw(self, rng: np.random.Generator, scale: int, count: int, side: int) -> Batch:
        usable = [ladder for ladder in self.ladders if scale in ladder.images]
        degradation = usable[rng.integers(len(usable))].degradation
        usable = [ladder for ladder in usable if ladder.degradation == degradation]
        rungs = [
            torch.empty(count, 3, side << stage, side << stage) for stage in range(stage_count(scale) + 1)
        ]
        for index in range(count):
            images = usable[rng.integers(len(usable))].images
            # Mirrored but not transposed: a line scanner blurs one axis more than the other.
            place, turn = _place(rng, images[1], side), int(rng.integers(4))
            for stage, rung in enumerate(rungs):
                rung.numpy()[index] = _turned(
                    mirrored_crop(images[1 << stage], place.scaled(1 << stage)), turn
                )
        stain = rng.integers(1 << 62)
        rungs = [restained(rung, np.random.default_rng(stain)) for rung in rungs]
        return Batch(rungs, replace(degradation, blur=self.blur))


def _place(rng: np.random.Generator, image: Pixels, side: int) -> Region:
    spare = (length - side for length in image.shape[:2])
    y, x = (int(rng.integers(room + 1)) if room >= 0 else room // 2 for room in spare)
    return Region(x, y, side, side)


def _turned(pixels: Pixels, turn: int) -> Pixels:
    """One of the eight symmetries of a square, with the channels first."""
    flipped = pixels[:: -1 if turn & 1 else 1, :: -1 if turn & 2 else 1]
    return flipped.transpose(2, 1, 0) if turn & 4 else flipped.transpose(2, 0, 1)
