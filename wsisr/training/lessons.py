"""What a network is shown, and what it should make of it: simulated scans, or real ones."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import tee
from typing import NamedTuple, Protocol

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from wsisr.data.batches import Lesson
from wsisr.data.images import random_square
from wsisr.data.samples import Sample
from wsisr.data.simulation.shots import Shot, Simulated
from wsisr.data.simulation.stains import restained
from wsisr.geometry import Region
from wsisr.measuring.meter import Meter
from wsisr.measuring.sample import measure_image
from wsisr.models.devices import find_device
from wsisr.models.linear import FilteredNetwork
from wsisr.models.linear_filter import REACH, cascade_margin
from wsisr.models.tensors import centre, to_float, to_pixels
from wsisr.records import SCALES, Degradation, Pixels
from wsisr.slides.regions import mirrored_crop
from wsisr.training.recipe import Training
from wsisr.upscaled.model import Model, load_model

AT_HAND = {2: 512, 4: 128, 8: 64}
"""Simulated scans that are in use at once, at each scale."""
GLASS_RANGE = 3
"""Grey levels that the light varies by, at most, around a place that counts as bare glass."""


class Step(NamedTuple):
    """What a step of training asks for."""

    rng: np.random.Generator
    scale: int
    side: int
    """The least that its lessons should have."""
    drawn: float
    """About how many lessons of this scale the steps before it took."""


class Lessons(Protocol):
    scales: tuple[int, ...]

    def given(self, steps: Iterable[Step], count: int, taught: bool) -> Iterator[tuple[Step, list[Lesson]]]:
        """`count` for each step. Unless `taught`, a teacher has no part in the truths."""


class _Key(NamedTuple):
    """All that a simulated lesson depends on."""

    scale: int
    side: int
    number: int


class _Draft(NamedTuple):
    """A lesson in which the teacher has had no part yet."""

    lesson: Lesson
    bare: NDArray[np.bool_]
    """Where the scan shows glass."""
    teacher_told: Degradation


class SimulatedLessons(Dataset[_Draft]):
    """Making and measuring a scan costs more than learning from a crop, so each is drawn several times."""

    def __init__(
        self, data: Simulated, learner: Model, training: Training, workers: int = 0, device: str = "cpu"
    ) -> None:
        """`workers` are forked processes that simulate ahead of need. The teacher runs on `device`."""
        assert isinstance(learner.net, FilteredNetwork)
        self.data, self.training, self.workers, self.device = data, training, workers, device
        self.scales: tuple[int, ...] = SCALES
        self.meter, self.linear = learner.meter, copy.deepcopy(learner.net.linear)
        self.teacher = load_model(training.teacher) if training.teacher else None
        self.teachers_meter = self.teacher.meter if self.teacher else None
        if self.teacher:
            self.teacher.net.to(find_device(device).device)

    def given(self, steps: Iterable[Step], count: int, taught: bool) -> Iterator[tuple[Step, list[Lesson]]]:
        now, ahead = tee(self._keys(steps, count))
        made = DataLoader(
            self,
            batch_size=None,
            sampler=(key for *_, fresh in ahead for key in fresh),
            collate_fn=lambda draft: draft,
            generator=torch.Generator(),
            num_workers=self.workers,
            prefetch_factor=count if self.workers else None,
            multiprocessing_context="fork" if self.workers else None,
        )
        drafts, at_hand = iter(made), {}
        for step, keys, fresh in now:
            for key, draft in zip(fresh, drafts, strict=False):
                at_hand[_slot(key)] = self._taught(draft, key.scale) if taught else draft.lesson
            yield step, [at_hand[_slot(key)] for key in keys]

    def _taught(self, draft: _Draft, scale: int) -> Lesson:
        if not self.teacher:
            return draft.lesson
        (images, degradation), share = draft.lesson, np.float32(self.training.teacher_share)
        tiler = self.teacher.tiler(scale, draft.teacher_told, threshold=0, device=self.device)
        truth = (share * tiler.upscale(images[1])[0] + (1 - share) * images[scale]).round().astype(np.uint8)
        bare = draft.bare.repeat(len(truth) // len(draft.bare), 0).repeat(len(truth) // len(draft.bare), 1)
        truth[bare] = images[scale][bare]
        return Lesson({**images, scale: truth}, degradation)

    def _keys(self, steps: Iterable[Step], count: int) -> Iterator[tuple[Step, list[_Key], list[_Key]]]:
        """Each step with its lessons, and those of them that are not at hand by then."""
        at_hand: dict[tuple[int, int], _Key] = {}
        for step in steps:
            numbers = int(step.drawn / self.training.reuse) + step.rng.integers(
                AT_HAND[step.scale], size=count
            )
            keys = [_Key(step.scale, step.side, number) for number in numbers.tolist()]
            fresh = {_slot(key): key for key in keys if at_hand.get(_slot(key)) != key}
            at_hand.update(fresh)
            yield step, keys, list(fresh.values())

    @torch.no_grad()
    def __getitem__(self, key: _Key) -> _Draft:
        scale = key.scale
        shot = self.data.shoot(
            np.random.default_rng([self.training.seed, 2, scale, key.number]), scale, key.side
        )
        images, degradation = dict(shot.images), _told(self.meter, shot)
        # Bare glass gets no network, so glass beside tissue must be left as the linear filter has it.
        if (bare := _bare(shot.light)).any():
            margin = cascade_margin(REACH, scale)
            filtered = F.pad(_image(images[1]), [margin] * 4, "reflect")
            for stage, kernel in enumerate(self.linear.kernels(scale, degradation, torch.float32), 1):
                filtered = kernel(filtered).doubled()
                truth = _image(images[1 << stage])
                where = F.interpolate(bare, truth.shape[2:])
                images[1 << stage] = _pixels(torch.lerp(truth, centre(filtered, truth.shape[-1]), where))
        return _Draft(
            Lesson(images, degradation), bare[0, 0].bool().numpy(), _told(self.teachers_meter, shot)
        )


class ScannedLessons:
    def __init__(self, samples: Sequence[Sample], learner: Model) -> None:
        meter, self.lessons = learner.meter, []
        for ladder in (ladder for sample in samples for ladder in sample.ladders):
            stated = replace(ladder.degradation, blur=learner.card.blur)
            told = measure_image(ladder.images[1], stated, meter) if meter else stated
            self.lessons.append(Lesson(ladder.images, told))
        self.scales = tuple(scale for scale in SCALES if any(scale in each.images for each in self.lessons))

    def given(self, steps: Iterable[Step], count: int, taught: bool) -> Iterator[tuple[Step, list[Lesson]]]:
        for step in steps:
            yield step, [self.lesson(step.rng, step.scale, step.side) for _ in range(count)]

    def lesson(self, rng: np.random.Generator, scale: int, side: int) -> Lesson:
        usable = [lesson for lesson in self.lessons if scale in lesson.images]
        images, degradation = usable[rng.integers(len(usable))]
        place, stain = random_square(rng, images[1], side + side // 2), rng.integers(1 << 62)
        place = place.clipped(Region(0, 0, *images[1].shape[1::-1]))
        parts = {f: mirrored_crop(image, place.scaled(f)) for f, image in images.items() if f <= scale}
        stained = {f: restained(_image(part), np.random.default_rng(stain)) for f, part in parts.items()}
        return Lesson({factor: _pixels(image) for factor, image in stained.items()}, degradation)


def _slot(key: _Key) -> tuple[int, int]:
    return key.scale, key.number % AT_HAND[key.scale]


def _told(meter: Meter | None, shot: Shot) -> Degradation:
    return shot.measures(meter) if meter else replace(shot.camera.container, blur=shot.camera.blur)


def _bare(light: Tensor) -> Tensor:
    """1 where it is even, and bright or black."""
    smooth = F.avg_pool2d(light.mean(1, keepdim=True), 2)
    high, low = F.max_pool2d(smooth, 5, 1, 2), -F.max_pool2d(-smooth, 5, 1, 2)
    return ((high - low < GLASS_RANGE) & ((low > 190) | (high < 20))).float()


def _image(pixels: Pixels) -> Tensor:
    return to_float(torch.tensor(pixels)[None]).contiguous()


def _pixels(image: Tensor) -> Pixels:
    return to_pixels(image)[0].numpy()
