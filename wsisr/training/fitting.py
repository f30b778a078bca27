"""Fits the meter and the linear filter, on which the networks then build."""

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from wsisr.data.batches import cropped
from wsisr.data.simulation.camera import Camera
from wsisr.data.simulation.shots import Shot, Simulated
from wsisr.data.simulation.stains import glass_colour
from wsisr.measuring.meter import Meter, readings_of
from wsisr.measuring.signs import signs_of
from wsisr.models.conditions import condition
from wsisr.models.kernels import LinearFilter, MeasuredFilter
from wsisr.models.linear import Linear
from wsisr.records import SCALES, Pixels
from wsisr.threads import model_threads
from wsisr.training.least_squares import Moments, corner_of, moments_of, stacked, symmetric_kernels
from wsisr.training.lessons import ScannedLessons
from wsisr.training.objective import FLOOR
from wsisr.training.optimiser import Optimiser
from wsisr.training.recipe import Training
from wsisr.upscaled.model import Model

JITTER = 0.1
"""Noise on the signs, as a share of their spread. It keeps the meter from leaning on fine differences."""
RATE = 0.005
SIMULATING_SHARE = 0.7
"""Of a time budget."""
METER_BATCH = 256
SCANNED_CROPS, SCANNED_SIDE = 512, 48
_AT_A_TIME = 32


class Example(NamedTuple):
    """All that fitting needs of a shot, without its pixels."""

    shot: Shot
    scale: int
    readings: list[float]
    moments: Moments


def simulate(
    data: Simulated,
    training: Training,
    shares: Mapping[int, float],
    seconds: float | None,
    threads: int | None,
) -> Iterable[Example]:
    """A scan for each of the recipe's steps, or as many as fit in the time."""
    chances, started = np.array(list(shares.values())) / sum(shares.values()), time.monotonic()

    def example(index: int) -> Example:
        rng = np.random.default_rng([training.seed, index])
        scale = list(shares)[index] if index < len(shares) else int(rng.choice(list(shares), p=chances))
        shot = data.shoot(rng, scale)
        camera = shot.camera
        glass = camera.record(glass_colour(rng).clamp(max=235).expand(1, 3, 40, 40), rng)
        readings = readings_of(camera.blur, camera.sharpening, *signs_of(glass, camera.container).grain)
        moments = _moments(shot.images[1], shot.images[2]).along(symmetric_kernels())
        return Example(replace(shot, images={}, light=torch.empty(0)), scale, readings, moments)

    with model_threads(threads) as pool:
        for first in range(0, max(training.steps, 1), _AT_A_TIME):
            yield from pool.map(example, range(first, first + _AT_A_TIME))
            if seconds is not None and time.monotonic() - started > SIMULATING_SHARE * seconds:
                return


def fit_simulated(model: Model, examples: list[Example], training: Training, with_meter: bool) -> None:
    assert isinstance(model.net, Linear) and isinstance(model.net.linear, MeasuredFilter)
    if with_meter:
        _fit_meter(model.net.meter, examples, training.seed)
    meter = model.meter
    assert meter
    _fit_filter(model.net.linear, meter, examples, training)


def _fit_meter(layers: nn.ModuleList, examples: list[Example], seed: int) -> None:
    signs = torch.from_numpy(np.stack([each.shot.signs.values for each in examples]))
    wanted = torch.tensor([each.readings for each in examples], dtype=torch.float32)
    mean, spread = signs.mean(0), signs.std(0) + 1e-3
    standard = (signs - mean) / spread
    # The signs are much alike, and what tells is how they differ. Whitened, that is learned as quickly.
    variances, directions = torch.linalg.eigh(standard.T.cov())
    whitening = directions * (variances + 0.02).rsqrt() / 2
    first, second, last = layers
    assert isinstance(first, nn.Linear)
    net, luck = nn.Sequential(first, nn.Tanh(), second, nn.Tanh(), last), torch.Generator().manual_seed(seed)

    def loss() -> Tensor:
        some = torch.randint(len(signs), (METER_BATCH,), generator=luck)
        jittered = standard[some] + JITTER * torch.randn(METER_BATCH, len(mean), generator=luck)
        return (net(jittered @ whitening) - wanted[some]).square().mean()

    _minimise(net, loss, len(examples) // 2)
    first.weight.copy_(first.weight @ whitening.T / spread)
    first.bias.sub_(first.weight @ mean)


def _fit_filter(linear: MeasuredFilter, meter: Meter, examples: list[Example], training: Training) -> None:
    """On what the meter reads and not on the truth, so that the filter allows for the meter's mistakes."""
    scales = sorted({each.scale for each in examples})
    groups = [_Group([each for each in examples if each.scale == scale], meter) for scale in scales]
    luck = torch.Generator().manual_seed(training.seed)

    def loss() -> Tensor:
        counts = (max(1, training.batch * len(group.conditions) // len(examples)) for group in groups)
        errors = [
            group.errors(linear.shares, count, luck) for group, count in zip(groups, counts, strict=True)
        ]
        return (torch.cat(errors) + FLOOR).log().mean()

    _minimise(nn.ModuleList([linear.shares, *groups]), loss, len(examples) // 4)
    for scale, group in zip(scales, groups, strict=True):
        which, whole = SCALES.index(scale), symmetric_kernels()
        linear.base[which] = corner_of(whole @ (group.base + group.whitening @ group.offset))
        linear.parts[which] = corner_of(torch.tensordot(whole @ group.whitening, group.parts, 1))
        # A later stage enlarges an estimate of the truth reduced, with no blur or noise of its own.
        clean = [each.moments for each in examples if each.scale == scale and _is_clean(each.shot)]
        if clean and which < len(linear.later):
            linear.later[which] = corner_of(whole @ stacked(clean).solved())


def fit_scanned(linear: LinearFilter, lessons: ScannedLessons, seed: int) -> None:
    """Real scans show one degradation, which replaces whatever the model is told."""
    rng = np.random.default_rng(seed)
    for scale in lessons.scales:
        each = []
        for _ in range(SCANNED_CROPS):
            lesson = lessons.lesson(rng, scale, SCANNED_SIDE)
            low, high = cropped([lesson], rng, 2, SCANNED_SIDE, torch.device("cpu")).ladder
            each.append(moments_of(*(image[0].permute(1, 2, 0).byte() for image in (low, high))))
        linear.fix(scale, corner_of(stacked(each).solved()))


class _Group(nn.Module):
    """The examples of one scale, and its kernels in a basis in which all directions matter alike."""

    def __init__(self, examples: list[Example], meter: Meter) -> None:
        super().__init__()
        cpu = torch.device("cpu")
        self.conditions = torch.stack(
            [condition(each.shot.measures(meter), each.scale, cpu) for each in examples]
        )
        self.moments = stacked([each.moments for each in examples])
        self.base = self.moments.solved()
        weights = 1 / (self.moments.error(self.base) + FLOOR) / len(examples)
        variances, directions = torch.linalg.eigh(torch.tensordot(weights, self.moments.gram, 1).double())
        self.whitening = (0.3 * directions * (variances + 1e-4).rsqrt()).float()
        self.offset = nn.Parameter(torch.zeros_like(self.base))
        self.parts = nn.Parameter(torch.zeros(*self.base.shape, MeasuredFilter.KERNELS))

    def errors(self, shares: nn.Module, count: int, luck: torch.Generator) -> Tensor:
        some = torch.randint(len(self.conditions), (count,), generator=luck)
        change = self.offset + torch.einsum("tck,bk->btc", self.parts, shares(self.conditions[some]))
        moments = Moments(*(each.index_select(0, some) for each in self.moments))
        return moments.error(self.base + self.whitening @ change)


def _minimise(module: nn.Module, loss: Callable[[], Tensor], steps: int) -> None:
    optimiser = Optimiser(module.requires_grad_(True), RATE)
    for step in range(steps):
        optimiser.step(loss(), step / steps)
    module.requires_grad_(False)


def _moments(low: Pixels, high: Pixels) -> Moments:
    return moments_of(torch.tensor(low), torch.tensor(high))


def _is_clean(shot: Shot) -> bool:
    return shot.blur_given and replace(shot.camera, three_taps=False) == Camera()
