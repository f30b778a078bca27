"""What a report says of a slide: which tiles changed most, and whether the output shows signs of harm."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter

from wsisr.data.images import resized
from wsisr.evaluation.planes import decibels, power
from wsisr.evidence.slide.harm import Detail, Sign, Views, detail_kept, signs_of_harm
from wsisr.evidence.slide.survey import Survey
from wsisr.evidence.subject import Subject
from wsisr.geometry import Region
from wsisr.records import Pixels

SAMPLE, GLASS_SAMPLE = 64, 16
MOST_SHOWN, TYPICAL_SHOWN, MOST_LISTED = 8, 4, 100
CONTEXT = 6
"""Input pixels that the widest blur and the bicubic reduction reach together."""


class Changed(NamedTuple):
    place: Region
    change: float
    """Mean absolute difference from `Findings.baseline`, in grey levels."""


class Agreement(NamedTuple):
    """Of an enlargement, degraded again as the model assumed, with the scan. It does not rank the two."""

    rmse: float
    psnr: float


@dataclass(frozen=True)
class Findings:
    baseline: str
    """What change is measured from: "linear" where the log has it, else "bicubic", on a sample."""
    most_changed: list[Changed]
    typical: list[Changed]
    sampled: int
    output: Agreement
    bicubic: Agreement
    signs: list[Sign]
    detail: Detail | None


def examine(subject: Subject, survey: Survey) -> Findings:
    candidates, rng = survey.candidates(), np.random.default_rng(0)
    sample = np.sort(rng.permutation(candidates)[:SAMPLE])
    places = [survey.place(index) for index in sample]
    views = [_views(subject, place) for place in places]
    measured = np.array([_measure(subject, place) for place in places])
    errors = np.average(measured[:, 1:], axis=0, weights=[place.area for place in places])
    output, bicubic = (Agreement(math.sqrt(error), decibels(255**2, error)) for error in errors)

    changed = candidates[survey.tiles["change"][candidates] > 0]
    baseline, indices, changes = "linear", changed, survey.tiles["change"][changed]
    if not len(changed):
        baseline, indices, changes = "bicubic", sample, measured[:, 0]
    order = np.argsort(-changes, kind="stable")
    count = min(max(MOST_SHOWN, len(order) // 10), math.ceil(len(order) / 2), MOST_LISTED)
    # Even steps through the summed change, since by rank alone most would be glass with a speck on it.
    summed, steps = changes[order[count:]].cumsum(), (np.arange(TYPICAL_SHOWN) + 0.5) / TYPICAL_SHOWN
    middle = count + np.unique(summed.searchsorted(np.outer(summed[-1:], steps)))
    most, typical = (
        [Changed(survey.place(indices[each]), float(changes[each])) for each in part]
        for part in (order[:count], order[middle])
    )
    bare = np.setdiff1d(np.flatnonzero(survey.stopped("glass") & ~survey.tiles["filled"]), sample)
    glass = [_views(subject, survey.place(index)) for index in rng.permutation(bare)[:GLASS_SAMPLE]]
    judged = signs_of_harm(views + glass), detail_kept(views)
    return Findings(baseline, most, typical, len(sample), output, bicubic, *judged)


def _views(subject: Subject, place: Region) -> Views:
    region = subject.provenance.in_source(place)
    return Views(region, subject.source.read(region), subject.output.read(place), subject.bicubic(region))


def _measure(subject: Subject, place: Region) -> tuple[float, float, float]:
    """The output's mean distance from bicubic, and each one's mean squared error once degraded again."""
    region = subject.provenance.in_source(place)
    context = region.grown(CONTEXT).clipped(subject.window)
    area, scan = subject.provenance.from_source(context), subject.source.read_mirrored(region)
    output, bicubic = subject.output.read(area), subject.bicubic(context)

    def error(pixels: Pixels) -> float:
        sigma = subject.provenance.degradation.blur * subject.scale
        blurred = gaussian_filter(pixels, sigma, axes=(0, 1), output=np.float32).round().astype(np.uint8)
        again = resized(blurred, 1 / subject.scale)[region.within(context)]
        return power(np.subtract(again, scan, dtype=np.float32))

    change = np.abs(np.subtract(output, bicubic, dtype=np.int16)[place.within(area)]).mean()
    return float(change), error(output), error(bicubic)
