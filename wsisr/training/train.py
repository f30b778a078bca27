"""`wsisr.train`: from a folder to a checkpoint."""

import hashlib
import math
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import torch

from wsisr.data.corpus import load_corpus
from wsisr.data.samples import Notify, Sample
from wsisr.data.simulation.shots import Simulated
from wsisr.errors import DataError, OutputError, UsageError, naming
from wsisr.models.checkpoint import Card
from wsisr.models.devices import find_device, torch_threads, working_on
from wsisr.models.linear import Linear
from wsisr.models.rcnn.network import Rcnn
from wsisr.models.registry import DEFAULT_MODEL
from wsisr.models.star_rl.network import StarRl
from wsisr.options import local_path
from wsisr.records import SCALES
from wsisr.resources import allotted_cpus, check_device, check_threads
from wsisr.training.fitting import fit_scanned, fit_simulated, simulate
from wsisr.training.lessons import Lessons, ScannedLessons, SimulatedLessons
from wsisr.training.loop import Loop
from wsisr.training.progress import Progress
from wsisr.training.recipe import Training
from wsisr.training.starting import starting_point
from wsisr.training.validation import Validation
from wsisr.upscaled.model import load_model
from wsisr.version import __version__
from wsisr.writing.workspace import NO_LOCKS, clear, is_locked, sync, workspace

DEFAULT_MINUTES = 30.0
FEW_STEPS = 200
NOTICEABLE_DB = 0.005


@dataclass(frozen=True)
class Trained:
    output: Path
    steps: int
    seconds: float
    gains: dict[str, float]
    """Validation gain over bicubic in dB, by scale and protocol."""
    linear: dict[str, float]
    """The same for the shipped linear filter."""
    start: dict[str, float]
    """The same for the weights that it started from. Empty if it started from nothing."""
    change: float | None
    """The overall gain over those, in dB. Below 0, training made things worse."""
    verdict: str
    """The same in words."""
    unreadable: Sequence[str]
    """Files that were left out because they could not be read."""


def train(
    data: str | Path,
    output: str | Path | None = None,
    *,
    model: str | None = None,
    config: str | Path | None = None,
    val: str | Path | None = None,
    start: str | Path | None = None,
    minutes: float | None = None,
    seed: int | None = None,
    device: str = "auto",
    threads: int | None = None,
    notify: Notify = lambda _: None,
    report: Callable[[Progress], None] = lambda _: None,
) -> Trained:
    """Fine-tunes `start` (by default the shipped `model`) for `minutes`, or follows the recipe `config`.

    The same call again goes on with an interrupted run. An existing checkpoint is never replaced.
    """
    began = time.monotonic()
    check_device(device)
    check_threads(threads)
    if minutes is not None and not (minutes > 0 and math.isfinite(minutes)):
        raise UsageError(f"minutes must be more than 0, not {minutes}")
    data, val = local_path(data), None if val is None else local_path(val)
    path = Path(f"{data.resolve().name}.safetensors") if output is None else local_path(output)
    learner, training, parent = starting_point(model, config, start, seed)
    net, card = learner.net, learner.card
    if not isinstance(net, Linear | Rcnn | StarRl):
        raise UsageError(f"wsisr cannot train the architecture {card.architecture}")
    minutes = minutes or (None if config else DEFAULT_MINUTES)
    where, notices = find_device(device)
    for notice in notices:
        notify(f"Note: {notice}")
    with (
        naming(path, OutputError),
        workspace(path) as folder,
        torch_threads(threads or allotted_cpus()),
        working_on(where),
    ):
        if path.exists():
            raise OutputError(
                f"{path} exists, and training never replaces a checkpoint; choose another with -o"
            )
        if not is_locked(folder):
            notify(f"Warning: {path}: {NO_LOCKS}")
        samples, held_out, unreadable = load_corpus(data, val, training.seed, notify)
        real = bool(samples[0].ladders)
        if real:
            lessons: Lessons = ScannedLessons(samples, learner)
        else:
            simulated = Simulated(samples, training.lossless_share, training.vivid_share)
            # A GPU learns faster than one core can simulate.
            feeds_gpu = where.type == "cuda" and sys.platform == "linux"
            workers = (torch.get_num_threads() - 1) * feeds_gpu
            lessons = SimulatedLessons(simulated, learner, training, workers, device)
        scales = tuple(s for s in lessons.scales if s in training.scales and s in card.scales)
        if not scales:
            raise DataError(f"{data} has no pair of resolutions at a scale that this model is trained for")
        shares = {scale: training.scale_shares[SCALES.index(scale)] for scale in scales}
        validation = Validation(held_out, shares, device)
        fitting = isinstance(net, Linear) and parent is None
        linear = {} if fitting else validation.gains(load_model("linear"))
        before = validation.gains(load_model(start or model or DEFAULT_MODEL)) if parent else {}
        progress = Progress(linear=validation.overall(linear))
        seconds = None if minutes is None else max(0.0, 60 * minutes - (time.monotonic() - began))
        refitted = real and card.settings.start == "linear"
        if isinstance(lessons, ScannedLessons) and refitted:
            fit_scanned(net.linear, lessons, training.seed)
        elif isinstance(net, Linear) and not real:
            examples = []
            for example in simulate(simulated, training, shares, seconds, threads):
                examples.append(example)
                progress.step, progress.share = len(examples), min(1, len(examples) / max(1, training.steps))
                report(progress)
            fit_simulated(learner, examples, training, with_meter=fitting)
        if not isinstance(net, Linear):
            loop = Loop(learner, net, lessons, validation, training, shares, seconds, where, progress, report)
            loop.run(folder / "state.safetensors", _identity(samples, card, training, parent))
            progress = loop.progress
            if minutes and progress.step < FEW_STEPS:
                notify(
                    f"the budget allowed only {progress.step} steps, too few to learn much; raise --minutes"
                )
        gains = validation.gains(learner)
        change = validation.overall(gains) - validation.overall(before) if before else None
        provenance = {
            "wsisr": __version__,
            "training": msgspec.to_builtins(training),
            "steps_taken": progress.step,
            "from": parent,
            "sources": len(samples),
            "validation_db": {name: round(gain, 3) for name, gain in gains.items()},
        }
        real = real or (card.real_pairs and not isinstance(net, Linear))
        learner.card = replace(card, scales=scales, mpp=_pixel_sizes(samples, scales), real_pairs=real)
        learner.card = replace(learner.card, provenance=provenance)
        (folder / "checkpoint").write_bytes(learner.to_bytes())
        sync(folder / "checkpoint")
        (folder / "checkpoint").rename(path)
        clear(folder)
    unchanged = progress.best_step == 0 and progress.gain is not None and not refitted
    verdict = _verdict(validation.overall(gains), change, unchanged)
    seconds = time.monotonic() - began
    return Trained(path, progress.step, seconds, gains, linear or gains, before, change, verdict, unreadable)


def _verdict(gain: float, change: float | None, unchanged: bool) -> str:
    """`unchanged` says that no weights of the network validated better than its first."""
    over_bicubic = f"On held-out data the result is {gain:+.2f} dB over bicubic"
    if change is None:
        return f"{over_bicubic}." + " It is WORSE than plain resizing." * (gain < 0)
    found = f"{over_bicubic}, and {change:+.2f} dB over the weights that it started from."
    if unchanged:
        return f"{found} Training made the network no better, or worse, so it keeps its starting weights."
    if change <= -NOTICEABLE_DB:
        return f"{found} Training made things WORSE: keep the model that you had."
    return found if change >= NOTICEABLE_DB else f"{found} Training made no difference."


def _pixel_sizes(samples: Sequence[Sample], scales: Sequence[int]) -> tuple[float, ...]:
    sizes = [size * scale for sample in samples for size in sample.mpp or () for scale in scales]
    sizes += [size for sample in samples for ladder in sample.ladders for size in ladder.mpp or ()]
    return (min(sizes), max(sizes)) if sizes else ()


def _identity(samples: Sequence[Sample], card: Card, training: Training, parent: str | None) -> str:
    digest = hashlib.sha256(repr((card.settings, training, parent)).encode())
    for sample in samples:
        digest.update((sample.images[0] if sample.images else sample.ladders[0].images[1])[:16].tobytes())
    return digest.hexdigest()
