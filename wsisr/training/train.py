"""`wsisr.train`: from a folder to a checkpoint."""

from __future__ import annotations

import hashlib
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from wsisr.data.batches import Scanned, Simulated
from wsisr.data.corpus import load_corpus
from wsisr.data.samples import Notify, Sample
from wsisr.errors import DataError, OutputError, UsageError, naming
from wsisr.evaluation.cases import restoration
from wsisr.models.checkpoint import Card
from wsisr.models.devices import find_device, torch_threads
from wsisr.models.linear import Linear
from wsisr.models.rcnn.network import Rcnn
from wsisr.models.settings import Effort
from wsisr.models.star_rl.network import StarRl
from wsisr.records import SCALES
from wsisr.resources import allotted_cpus, check_device, check_threads
from wsisr.training.least_squares import fit_scanned, fit_simulated
from wsisr.training.loop import Loop
from wsisr.training.progress import Progress
from wsisr.training.recipe import Training
from wsisr.training.starting import starting_point
from wsisr.training.validation import Validation
from wsisr.upscaled.model import load_model
from wsisr.version import __version__
from wsisr.writing.workspace import clear, sync, workspace

DEFAULT_MINUTES = 30.0
SCANNED_CROPS = 512
FEW_STEPS = 200


@dataclass(frozen=True)
class Trained:
    output: Path
    steps: int
    seconds: float
    gains: dict[str, float]
    """Validation gain over bicubic in dB, by scale and protocol."""
    linear: dict[str, float]
    """The same for the shipped linear filter."""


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
    path = Path(output or f"{Path(data).resolve().name}.safetensors")
    learner, training, parent = starting_point(model, config, start, seed)
    net, card = learner.net, learner.card
    if not isinstance(net, Linear | Rcnn | StarRl):
        raise UsageError(f"wsisr cannot train the architecture {card.architecture}")
    minutes = minutes or (None if config else DEFAULT_MINUTES)
    where = find_device(device)
    with naming(path, OutputError), workspace(path) as folder, torch_threads(threads or allotted_cpus()):
        if path.exists():
            raise OutputError(
                f"{path} exists, and training never replaces a checkpoint; choose another with -o"
            )
        samples, held_out = load_corpus(Path(data), Path(val) if val else None, training.seed, notify)
        batches = (
            Scanned(samples, card.blur) if samples[0].ladders else Simulated(samples, training.lossless_share)
        )
        scales = tuple(s for s in batches.scales if s in training.scales and s in card.scales)
        if not scales:
            raise DataError(f"{data} has no pair of resolutions at a scale that this model is trained for")
        shares = {scale: training.scale_shares[SCALES.index(scale)] for scale in scales}
        validation = Validation(held_out, shares)
        fitting = isinstance(net, Linear) and parent is None
        linear = {} if fitting else validation.gains(restoration(load_model("linear"), Effort(), device))
        progress = Progress(linear=validation.overall(linear) if linear else 0.0)
        if isinstance(batches, Scanned) and card.settings.start == "linear":
            fit_scanned(net.linear, batches, SCANNED_CROPS, training.seed)
        elif isinstance(net, Linear) and isinstance(batches, Simulated):
            for progress.share in fit_simulated(net.linear, batches, training.batch, training.seed):
                report(progress)
        if not isinstance(net, Linear):
            seconds = None if minutes is None else max(0.0, 60 * minutes - (time.monotonic() - began))
            loop = Loop(learner, net, batches, validation, training, shares, seconds, where, progress, report)
            loop.run(folder / "state.safetensors", _identity(samples, card, training, parent))
            progress = loop.progress
            if minutes and progress.step < FEW_STEPS:
                notify(
                    f"the budget allowed only {progress.step} steps, too few to learn much; raise --minutes"
                )
        gains = validation.gains(restoration(learner, Effort(), device))
        provenance = {
            "wsisr": __version__,
            "training": msgspec.to_builtins(training),
            "steps_taken": progress.step,
            "from": parent,
            "sources": len(samples),
            "validation_db": {name: round(gain, 3) for name, gain in gains.items()},
        }
        real = isinstance(batches, Scanned) or (card.real_pairs and not isinstance(net, Linear))
        learner.card = replace(card, scales=scales, mpp=_pixel_sizes(samples, scales), real_pairs=real)
        learner.card = replace(learner.card, provenance=provenance)
        (folder / "checkpoint").write_bytes(learner.to_bytes())
        sync(folder / "checkpoint")
        (folder / "checkpoint").rename(path)
        clear(folder)
    return Trained(path, progress.step, time.monotonic() - began, gains, linear or gains)


def _pixel_sizes(samples: Sequence[Sample], scales: Sequence[int]) -> tuple[float, ...]:
    sizes = [size * scale for sample in samples for size in sample.mpp or () for scale in scales]
    sizes += [size for sample in samples for ladder in sample.ladders for size in ladder.mpp or ()]
    return (min(sizes), max(sizes)) if sizes else ()


def _identity(samples: Sequence[Sample], card: Card, training: Training, parent: str | None) -> str:
    digest = hashlib.sha256(repr((card.settings, training, parent)).encode())
    for sample in samples:
        digest.update((sample.images[0] if sample.images else sample.ladders[0].images[1])[:16].tobytes())
    return digest.hexdigest()
