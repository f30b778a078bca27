"""`wsisr.evaluate`: degrades, restores and scores, with the plain baselines always beside the models."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from PIL import Image

from wsisr.batch.naming import as_paths
from wsisr.data.samples import Notify, Sample, Samples
from wsisr.data.simulation.protocols import find_protocol
from wsisr.errors import DataError, UsageError
from wsisr.evaluation.cases import Case, Method, cases_of, inner, interpolation, restoration
from wsisr.evaluation.downstream import DOWNSTREAM, downstream
from wsisr.evaluation.metrics import METRICS
from wsisr.evaluation.statistics import interval, paired_test
from wsisr.models.registry import DEFAULT_MODEL
from wsisr.models.settings import Effort
from wsisr.records import DEFAULT_PROTOCOL, SCALES, Pixels
from wsisr.resources import allotted_cpus, check_device, check_threads
from wsisr.threads import model_threads
from wsisr.upscaled.model import load_model

CROP = 256
FULL = " (full)"

Measures = dict[str, float]


@dataclass(frozen=True)
class Score:
    """One method's results. Means, intervals and tests are over slides, images or cores, never over crops."""

    method: str
    protocol: str
    scale: int
    images: dict[str, Measures]
    means: Measures
    intervals: dict[str, tuple[float, float] | None]
    """At 95%. `gain` is PSNR less bicubic's."""
    p_bicubic: Measures
    """The paired test against bicubic, by metric."""
    p_linear: Measures
    unreadable: Sequence[str] = ()
    """Files that were left out because they could not be read."""


def evaluate(
    inputs: str | Path | Iterable[str | Path],
    models: Sequence[str | Path] = (DEFAULT_MODEL,),
    *,
    protocol: str = DEFAULT_PROTOCOL,
    scale: int = SCALES[0],
    metrics: Sequence[str] = (),
    full: bool = False,
    tiles: int = 32,
    seed: int = 0,
    patches: int | None = Effort.patches,
    threshold: float = Effort.threshold,
    device: str = "auto",
    threads: int | None = None,
    notify: Notify = lambda _: None,
    report: Callable[[int, int], None] = lambda *_: None,
) -> list[Score]:
    """Real scans of several resolutions are scored as they are; anything else is degraded by `protocol`.

    `metrics` limits the work to those and PSNR. `tiles` is how many crops are sampled from a slide.
    """
    check_device(device)
    check_threads(threads)
    if scale not in SCALES:
        raise UsageError(f"scale must be 2, 4 or 8, not {scale!r}")
    if unknown := set(metrics) - {*METRICS, *DOWNSTREAM}:
        raise UsageError(f"no metric {min(unknown)!r}; the metrics are {', '.join([*METRICS, *DOWNSTREAM])}")
    names = list(dict.fromkeys(["psnr", *metrics])) if metrics else [*METRICS, *DOWNSTREAM]
    degrade = find_protocol(protocol)
    models = [models] if isinstance(models, str | os.PathLike) else models
    methods = _methods(models, scale, Effort(patches, threshold), device, full)
    samples, workers = Samples(as_paths(inputs), notify), threads or allotted_cpus()
    scored: list[tuple[str, Future[dict[str, Measures]]]] = []
    kinds: set[str] = set()

    def score(sample: Sample) -> dict[str, Measures]:
        cases = cases_of(sample, scale, degrade)
        return {name: _mean_measures(cases, method, names) for name, method in methods.items()}

    with model_threads(workers) as pool:
        pending: deque[Future[dict[str, Measures]]] = deque()
        for sample in samples.take(CROP, tiles, seed):
            if sample.ladders and not any(scale in ladder.images for ladder in sample.ladders):
                notify(f"left out: {sample.name} has no two scans ×{scale} apart")
                continue
            kinds.add("scans" if sample.ladders else protocol)
            pending.append(pool.submit(score, sample))
            scored.append((sample.name, pending[-1]))
            if len(pending) > workers:
                pending.popleft().result()
                report(sample.index, len(samples))
    if not scored:
        raise DataError(f"no core has two scans ×{scale} apart; try another --scale")
    images = {method: {name: future.result()[method] for name, future in scored} for method in methods}
    scores = [_summary(method, "+".join(sorted(kinds)), scale, images) for method in methods]
    return [replace(score, unreadable=samples.unreadable) for score in scores]


def _methods(
    models: Sequence[str | Path], scale: int, effort: Effort, device: str, full: bool
) -> dict[str, Method]:
    methods = {
        "bicubic": interpolation(Image.Resampling.BICUBIC),
        "lanczos": interpolation(Image.Resampling.LANCZOS),
    }
    fully = {f"bicubic{FULL}": interpolation(Image.Resampling.BICUBIC, full=True)}
    for name in map(str, ("linear", *models)):
        if name not in methods:
            model = load_model(name)
            model.card.check_scale(scale, name)
            methods[name] = restoration(model, effort, device)
            if model.card.kind.has_full_mode:
                fully[name + FULL] = restoration(model, effort, device, full=True)
    if full and len(fully) == 1:
        raise UsageError("--full needs an RCNN among the models")
    return methods | fully if full else methods


def _mean_measures(cases: list[Case], method: Method, names: list[str]) -> Measures:
    each = [_measures(inner(case.truth), inner(method(case)), names) for case in cases]
    return {name: fmean(measures[name] for measures in each) for name in names}


def _measures(truth: Pixels, result: Pixels, names: list[str]) -> Measures:
    measures = {name: METRICS[name](truth, result) for name in names if name in METRICS}
    return measures | (downstream(truth, result) if set(names) & set(DOWNSTREAM) else {})


def _summary(method: str, protocol: str, scale: int, images: dict[str, dict[str, Measures]]) -> Score:
    # The full mode sees a scan at half the target resolution, so its baseline is bicubic of that scan.
    is_full = method.endswith(FULL)
    bicubic = images["bicubic" + FULL * is_full]
    rows = {name: row | {"gain": row["psnr"] - bicubic[name]["psnr"]} for name, row in images[method].items()}
    columns = {metric: [row[metric] for row in rows.values()] for metric in next(iter(rows.values()))}

    def tests(baseline: dict[str, Measures]) -> Measures:
        chances = {
            metric: paired_test(values, [row[metric] for row in baseline.values()])
            for metric, values in columns.items()
            if metric != "gain" and baseline is not images[method]
        }
        return {metric: chance for metric, chance in chances.items() if chance is not None}

    means = {metric: fmean(values) for metric, values in columns.items()}
    intervals = {metric: interval(values) for metric, values in columns.items()}
    return Score(
        method,
        protocol,
        scale,
        rows,
        means,
        intervals,
        tests(bicubic),
        {} if is_full else tests(images["linear"]),
    )
