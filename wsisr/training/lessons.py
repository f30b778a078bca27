"""What a network is shown, and what it should make of it: simulated scans, or real ones."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from wsisr.data.batches import Lesson
from wsisr.data.crops import random_square
from wsisr.data.samples import Sample
from wsisr.data.simulation.shots import Shot, Simulated
from wsisr.data.simulation.stains import restained
from wsisr.geometry import Region
from wsisr.measuring.sample import measure_image
from wsisr.models.kernels import LinearFilter
from wsisr.models.linear_filter import REACH, cascade_margin, details_of, doubled
from wsisr.models.tensors import centre, to_float, to_pixels
from wsisr.records import SCALES, Degradation, Pixels
from wsisr.slides.regions import mirrored_crop
from wsisr.training.recipe import Training
from wsisr.upscaled.model import Model

AT_HAND = {2: 256, 4: 96, 8: 24}
"""Simulated scans that are in use at once, at each scale."""
GLASS_RANGE = 3
"""Grey levels that the light varies by, at most, around a place that counts as bare glass."""


class Lessons(Protocol):
    scales: tuple[int, ...]

    def ladder(self, rng: np.random.Generator, scale: int, side: int, drawn: float) -> Lesson:
        """One of at least this `side` if possible, after about `drawn` others at this scale."""

    def untaught(self) -> Lessons:
        """The same, with no teacher's part in the truths."""


@dataclass
class SimulatedLessons:
    """Making and measuring a scan costs more than learning from a crop, so each is drawn several times."""

    data: Simulated
    learner: Model
    linear: LinearFilter
    training: Training
    teacher: Model | None = None
    device: str = "cpu"
    scales: tuple[int, ...] = SCALES
    _at_hand: dict[tuple[int, int], tuple[int, Lesson]] = field(default_factory=dict)

    def ladder(self, rng: np.random.Generator, scale: int, side: int, drawn: float) -> Lesson:
        index = int(drawn / self.training.reuse) + int(rng.integers(AT_HAND[scale]))
        slot = scale, index % AT_HAND[scale]
        if slot not in self._at_hand or self._at_hand[slot][0] != index:
            shot = self.data.shoot(np.random.default_rng([self.training.seed, 2, scale, index]), scale, side)
            self._at_hand[slot] = index, self._lesson(shot, scale)
        return self._at_hand[slot][1]

    def untaught(self) -> SimulatedLessons:
        return replace(self, teacher=None, _at_hand={})

    @torch.no_grad()
    def _lesson(self, shot: Shot, scale: int) -> Lesson:
        images, degradation = dict(shot.images), self._told(self.learner, shot)
        if self.teacher:
            tiler = self.teacher.tiler(scale, self._told(self.teacher, shot), threshold=0, device=self.device)
            taught, share = tiler.upscale(images[1])[0], self.training.teacher_share
            images[scale] = (share * taught + (1 - share) * images[scale]).round().astype(np.uint8)
        # Bare glass gets no network, so glass beside tissue must be left as the linear filter has it.
        if (bare := _bare(shot.light)).any():
            margin = cascade_margin(REACH, scale)
            filtered = F.pad(_image(images[1]), [margin] * 4, "reflect")
            for stage, kernel in enumerate(self.linear.kernels(scale, degradation, torch.float32), 1):
                filtered = doubled(filtered, details_of(filtered, kernel.cpu()))
                truth = _image(images[1 << stage])
                where = F.interpolate(bare, truth.shape[2:])
                images[1 << stage] = _pixels(torch.lerp(truth, centre(filtered, truth.shape[-1]), where))
        return Lesson(images, degradation)

    @staticmethod
    def _told(model: Model, shot: Shot) -> Degradation:
        if meter := model.meter:
            return shot.measures(meter)
        return replace(shot.camera.container, blur=shot.camera.blur)


class ScannedLessons:
    def __init__(self, samples: Sequence[Sample], learner: Model) -> None:
        meter, self.lessons = learner.meter, []
        for ladder in (ladder for sample in samples for ladder in sample.ladders):
            stated = replace(ladder.degradation, blur=learner.card.blur)
            told = measure_image(ladder.images[1], stated, meter) if meter else stated
            self.lessons.append(Lesson(ladder.images, told))
        self.scales = tuple(scale for scale in SCALES if any(scale in each.images for each in self.lessons))

    def ladder(self, rng: np.random.Generator, scale: int, side: int, drawn: float) -> Lesson:
        usable = [lesson for lesson in self.lessons if scale in lesson.images]
        images, degradation = usable[rng.integers(len(usable))]
        place, stain = random_square(rng, images[1], side + side // 2), rng.integers(1 << 62)
        place = place.clipped(Region(0, 0, *images[1].shape[1::-1]))
        parts = {f: mirrored_crop(image, place.scaled(f)) for f, image in images.items() if f <= scale}
        stained = {f: restained(_image(part), np.random.default_rng(stain)) for f, part in parts.items()}
        return Lesson({factor: _pixels(image) for factor, image in stained.items()}, degradation)

    def untaught(self) -> ScannedLessons:
        return self


def _bare(light: Tensor) -> Tensor:
    """1 where it is even, and bright or black."""
    smooth = F.avg_pool2d(light.mean(1, keepdim=True), 2)
    high, low = F.max_pool2d(smooth, 5, 1, 2), -F.max_pool2d(-smooth, 5, 1, 2)
    return ((high - low < GLASS_RANGE) & ((low > 190) | (high < 20))).float()


def _image(pixels: Pixels) -> Tensor:
    return to_float(torch.tensor(pixels)[None]).contiguous()


def _pixels(image: Tensor) -> Pixels:
    return to_pixels(image)[0].numpy()
