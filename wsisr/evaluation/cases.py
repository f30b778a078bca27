"""An input with its true enlargement, and the methods that are scored on such cases."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

from PIL import Image

from wsisr.data.samples import Sample
from wsisr.data.simulation.protocols import Protocol, resized
from wsisr.models.settings import Effort
from wsisr.records import Degradation, Pixels
from wsisr.upscaled.model import Model
from wsisr.upscaled.tiler import Tiler

BORDER = 8


@dataclass(frozen=True)
class Case:
    scans: tuple[Pixels, ...]
    """The input, then each intermediate resolution."""
    truth: Pixels
    degradation: Degradation
    real: bool = False
    """Real scans have no known blur, so each model assumes its default."""

    @property
    def scale(self) -> int:
        return len(self.truth) // len(self.scans[0])


Method = Callable[[Case], Pixels]


def cases_of(sample: Sample, scale: int, protocol: Protocol) -> list[Case]:
    factors = [factor for factor in (2, 4) if factor < scale]
    cases = [
        Case(
            tuple(ladder.images[f] for f in (1, *factors)),
            ladder.images[scale],
            ladder.degradation,
            real=True,
        )
        for ladder in sample.ladders
        if scale in ladder.images
    ]
    for image in sample.images:
        truth = image[: image.shape[0] // scale * scale, : image.shape[1] // scale * scale]
        low, degradation = protocol(truth, scale)
        cases.append(Case((low, *(resized(truth, factor / scale) for factor in factors)), truth, degradation))
    return cases


def inner(image: Pixels) -> Pixels:
    return image[BORDER:-BORDER, BORDER:-BORDER]


def interpolation(kernel: Image.Resampling, full: bool = False) -> Method:
    """Pillow's enlargement of the input, or with `full` of the scan at half the target resolution."""
    return lambda case: (
        resized(case.scans[-1], 2, kernel) if full else resized(case.scans[0], case.scale, kernel)
    )


def restoration(model: Model, effort: Effort, device: str, full: bool = False) -> Method:
    """The path that `wsisr upscale` takes, before output compression; with `full`, the RCNN's full mode."""

    @cache
    def upscaler(scale: int, degradation: Degradation) -> Tiler:
        return model.upscaler(
            scale, degradation, patches=effort.patches, threshold=effort.threshold, device=device
        )

    def restore(case: Case) -> Pixels:
        degradation = replace(case.degradation, blur=model.card.blur) if case.real else case.degradation
        if full:
            return model.net.full_mode(case.scans, degradation)
        return upscaler(case.scale, degradation).upscale(case.scans[0])[0]

    return restore
