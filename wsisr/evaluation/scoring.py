"""`wsisr.evaluate`: degrades, restores and scores, with the plain baselines always beside the models."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from statistics import fmean

from PIL import Image

from wsisr.batch.naming import as_paths
from wsisr.data.samples import Notify, Sample, Samples
from wsisr.data.simulation.protocols import find_protocol
from wsisr.errors import DataError, UsageError
from wsisr.evaluation.cases import Case, Method, as_written, cases_of, inner, interpolation, restoration
from wsisr.evaluation.downstream import DOWNSTREAM, downstream
from wsisr.evaluation.metrics import METRICS
from wsisr.evaluation.statistics import interval, paired_test
from wsisr.models.registry import DEFAULT_MODEL
from wsisr.models.settings import Effort
from wsisr.records import DEFAULT_PROTOCOL, SCALES, Pixels
from wsisr.resources import allotted_cpus, check_device, check_threads
from wsisr.threads import model_threads
from wsisr.upscaled.model import Model, load_model

CROP = 256
FULL = " (full)"
SCANS = "scans"
"""Stands for the protocol of real scans."""

Values = dict[str, float]


@dataclass(frozen=True)
class Score:
    """One method's results. Means, intervals and tests are over slides, images or cores, never over crops."""

    method: str
    protocol: str
    scale: int
    images: dict[str, Values]
    means: Values
    intervals: dict[str, tuple[float, float] | None]
    """At 95%. `gain` is PSNR less bicubic's."""
    p_bicubic: Values
    """The paired test against bicubic, by metric."""
    p_linear: Values
    unreadable: Sequence[str] = ()
    """Files that were left out because they could not be read."""
    true_blur: bool = False

    @property
    def simulated(self) -> bool:
        """Whether any input was made by a protocol, and not by a real instrument."""
        return self.protocol != SCANS


def evaluate(
    inputs: str | Path | Iterable[str | Path],
    models: Sequence[str | Path] = (DEFAULT_MODEL,),
    *,
    protocol: str = DEFAULT_PROTOCOL,
    scale: int | None = None,
    metrics: Sequence[str] = (),
    true_blur: bool = False,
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

    A score is of the file that `upscale` would write. With `true_blur` it is as the papers have it: a model
    is told the protocol's blur, and nothing is compressed. `scale` is by default 2, or an aligned pair's own.
    `metrics` limits the work to those and PSNR. `tiles` is how many crops are sampled from a slide.
    """
    check_device(device)
    check_threads(threads)
    if scale not in (None, *SCALES):
        raise UsageError(f"scale must be 2, 4 or 8, not {scale!r}")
    if unknown := set(metrics) - {*METRICS, *DOWNSTREAM}:
        raise UsageError(f"no metric {min(unknown)!r}; the metrics are {', '.join([*METRICS, *DOWNSTREAM])}")
    names = list(dict.fromkeys(["psnr", *metrics])) if metrics else [*METRICS, *DOWNSTREAM]
    degrade = find_protocol(protocol)
    models = [models] if isinstance(models, str | os.PathLike) else models
    chosen = {
        name: load_model(name) for name in map(str, ("linear", *models)) if name not in ("bicubic", "lanczos")
    }
    methods = _methods(chosen, Effort(patches, threshold), device, true_blur, full)
    samples, workers = Samples(as_paths(inputs), notify), threads or allotted_cpus()
    scales = [scale] if scale else samples.scales
    for (name, model), each in product(chosen.items(), scales):
        model.card.check_scale(each, name)
    scored: dict[int, dict[str, Future[dict[str, Values]]]] = {each: {} for each in scales}
    kinds: dict[int, set[str]] = {each: set() for each in scales}

    def score(sample: Sample, scale: int) -> dict[str, Values]:
        cases = cases_of(sample, scale, degrade)
        return {name: _mean_values(cases, method, names) for name, method in methods.items()}

    with model_threads(workers) as pool:
        pending: deque[Future[dict[str, Values]]] = deque()
        for sample in samples.take(CROP, tiles, seed):
            if not (usable := [each for each in scales if sample.has_scale(each, own=not scale)]):
                notify(f"left out: {sample.name} has no two scans ×{scales[0]} apart")
            for each in usable:
                kinds[each].add(SCANS if sample.ladders else protocol)
                scored[each][sample.name] = pool.submit(score, sample, each)
                pending.append(scored[each][sample.name])
            while len(pending) > workers:
                pending.popleft().result()
                report(sample.index, len(samples))
    if not any(scored.values()):
        raise DataError(f"no core has two scans ×{scales[0]} apart; try another --scale")
    scores = []
    for each in filter(scored.get, scales):
        images = {
            method: {name: done.result()[method] for name, done in scored[each].items()} for method in methods
        }
        scores += [_summary(method, "+".join(sorted(kinds[each])), each, images) for method in methods]
    return [replace(score, unreadable=samples.unreadable, true_blur=true_blur) for score in scores]


def _methods(
    models: Mapping[str, Model], effort: Effort, device: str, true_blur: bool, full: bool
) -> dict[str, Method]:
    methods = {
        "bicubic": interpolation(Image.Resampling.BICUBIC),
        "lanczos": interpolation(Image.Resampling.LANCZOS),
    }
    fully = {f"bicubic{FULL}": interpolation(Image.Resampling.BICUBIC, full=True)}
    for name, model in models.items():
        restore = partial(restoration, model, effort, device, true_blur=true_blur)
        methods[name] = restore() if true_blur else as_written(restore())
        if model.card.kind.has_full_mode:
            fully[name + FULL] = restore(full=True)
    if full and len(fully) == 1:
        raise UsageError("--full needs an RCNN among the models")
    return methods | fully if full else methods


def _mean_values(cases: list[Case], method: Method, names: list[str]) -> Values:
    each = [_values(inner(case.truth), inner(method(case)), names) for case in cases]
    return {name: fmean(values[name] for values in each) for name in names}


def _values(truth: Pixels, result: Pixels, names: list[str]) -> Values:
    values = {name: METRICS[name](truth, result) for name in names if name in METRICS}
    return values | (downstream(truth, result) if set(names) & set(DOWNSTREAM) else {})


def _summary(method: str, protocol: str, scale: int, images: dict[str, dict[str, Values]]) -> Score:
    # The full mode sees a scan at half the target resolution, so its baseline is bicubic of that scan.
    is_full = method.endswith(FULL)
    bicubic = images["bicubic" + FULL * is_full]
    rows = {name: row | {"gain": row["psnr"] - bicubic[name]["psnr"]} for name, row in images[method].items()}
    columns = {metric: [row[metric] for row in rows.values()] for metric in next(iter(rows.values()))}

    def tests(baseline: dict[str, Values]) -> Values:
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
