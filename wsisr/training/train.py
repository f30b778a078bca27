"""`wsisr.train`: from a folder to a checkpoint."""

from __future__ import annotations

import hashlib
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import torch

from wsisr.data.batches import Scanned, Simulated
from wsisr.data.corpus import load_corpus
from wsisr.data.samples import Notify, Source
from wsisr.errors import DataError, ModelError, OutputError, UsageError, naming
from wsisr.evaluation.cases import restoration
from wsisr.models.checkpoint import WEIGHTS, Card, read_checkpoint
from wsisr.models.devices import find_device, torch_threads
from wsisr.models.linear import Plain
from wsisr.models.settings import Effort
from wsisr.records import DEFAULT_MODEL, SCALES, SHIPPED
from wsisr.resources import allotted_cpus, check_resources
from wsisr.training.least_squares import fit_scanned, fit_simulated
from wsisr.training.loop import Loop
from wsisr.training.progress import Progress
from wsisr.training.recipe import Recipe, Training, read_recipe
from wsisr.training.validation import Validation
from wsisr.upscaled.model import Model, load_model
from wsisr.version import __version__
from wsisr.writing.workspace import clear, sync, workspace

DEFAULT_MINUTES = 30.0
FINE_TUNING = 0.4
"""Of the learning rates of a recipe that starts from nothing."""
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
    check_resources(device, threads)
    if minutes is not None and not (minutes > 0 and math.isfinite(minutes)):
        raise UsageError(f"minutes must be more than 0, not {minutes}")
    path = Path(output or f"{Path(data).resolve().name}.safetensors")
    learner, training, parent = _starting_point(model, config, start, seed)
    minutes = minutes or (None if config else DEFAULT_MINUTES)
    where = find_device(device)
    with naming(path, OutputError), workspace(path) as folder, torch_threads(threads or allotted_cpus()):
        if path.exists():
            raise OutputError(
                f"{path} exists, and training never replaces a checkpoint; choose another with -o"
            )
        sources, held_out = load_corpus(Path(data), Path(val) if val else None, training.seed, notify)
        net, card = learner.net, learner.card
        batches = (
            Scanned(sources, card.blur) if sources[0].ladders else Simulated(sources, training.lossless_share)
        )
        scales = tuple(s for s in batches.scales if s in training.scales and s in card.scales)
        if not scales:
            raise DataError(f"{data} has no pair of resolutions at a scale that this model is trained for")
        shares = {scale: training.scale_shares[SCALES.index(scale)] for scale in scales}
        validation = Validation(held_out, shares)
        fitting = isinstance(net, Plain) and parent is None
        linear = {} if fitting else validation.gains(restoration(load_model("linear"), Effort(), device))
        progress = Progress(linear=validation.overall(linear) if linear else 0.0)
        if isinstance(batches, Scanned) and card.settings.start == "linear":
            fit_scanned(net.linear, batches, SCANNED_CROPS, training.seed)
        elif isinstance(net, Plain) and isinstance(batches, Simulated):
            for progress.share in fit_simulated(net.linear, batches, training.batch, training.seed):
                report(progress)
        if not isinstance(net, Plain):
            seconds = None if minutes is None else max(0.0, 60 * minutes - (time.monotonic() - began))
            loop = Loop(learner, net, batches, validation, training, shares, seconds, where, progress, report)
            loop.run(folder / "state.safetensors", _identity(sources, card, training, parent))
            progress = loop.progress
            if minutes and progress.step < FEW_STEPS:
                notify(
                    f"the budget allowed only {progress.step} steps, too few to learn much; raise --minutes"
                )
        gains = validation.gains(restoration(learner, Effort(), device))
        provenance = {
            "wsisr": __version__,
            "training": asdict(training),
            "steps_taken": progress.step,
            "from": parent,
            "sources": len(sources),
            "validation_db": {name: round(gain, 3) for name, gain in gains.items()},
        }
        real = isinstance(batches, Scanned) or (card.real_pairs and not isinstance(net, Plain))
        learner.card = replace(card, scales=scales, mpp=_pixel_sizes(sources, scales), real_pairs=real)
        learner.card = replace(learner.card, provenance=provenance)
        (folder / "checkpoint").write_bytes(learner.to_bytes())
        sync(folder / "checkpoint")
        (folder / "checkpoint").rename(path)
        clear(folder)
    return Trained(path, progress.step, time.monotonic() - began, gains, linear or gains)


def _starting_point(
    model: str | None, config: str | Path | None, start: str | Path | None, seed: int | None
) -> tuple[Model, Training, str | None]:
    """The model to train, how, and the hash of the checkpoint that it comes from."""
    recipe = read_recipe(Path(config)) if config else None
    start = start or (None if recipe else model or DEFAULT_MODEL)
    checkpoint = read_checkpoint(start) if start else None
    if checkpoint and checkpoint.card.architecture == "bicubic":
        raise UsageError("bicubic has nothing to train")
    if recipe is None:
        assert checkpoint
        recipe = _fine_tuning(checkpoint.card, checkpoint.name)
    if model and model.removesuffix("-large") != recipe.architecture and model != start:
        raise UsageError(
            f"the model is {model}, but {config or start} is of the architecture {recipe.architecture}"
        )
    training = recipe.training if seed is None else replace(recipe.training, seed=seed)
    if checkpoint:
        if (checkpoint.card.architecture, checkpoint.card.settings) != (recipe.architecture, recipe.settings):
            raise ModelError(f"{start} does not have the architecture and [model] settings of {config}")
        return Model.of(checkpoint), training, checkpoint.sha256
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(training.seed)
        fresh = Model(Card(recipe.architecture, recipe.settings))
    if recipe.settings.start == "linear" and recipe.architecture != "linear":
        fresh.net.linear = load_model("linear").net.linear
    return fresh, training, None


def _fine_tuning(card: Card, name: str) -> Recipe:
    training = read_recipe(WEIGHTS / f"{name if name in SHIPPED else card.architecture}.toml").training
    rates = FINE_TUNING * training.learning_rate, FINE_TUNING * training.muon_rate
    return Recipe(
        card.architecture, card.settings, replace(training, learning_rate=rates[0], muon_rate=rates[1])
    )


def _pixel_sizes(sources: Sequence[Source], scales: Sequence[int]) -> tuple[float, ...]:
    sizes = [size * scale for source in sources for size in source.mpp or () for scale in scales]
    sizes += [size for source in sources for ladder in source.ladders for size in ladder.mpp or ()]
    return (min(sizes), max(sizes)) if sizes else ()


def _identity(sources: Sequence[Source], card: Card, training: Training, parent: str | None) -> str:
    digest = hashlib.sha256(repr((card.settings, training, parent)).encode())
    for source in sources:
        digest.update((source.images[0] if source.images else source.ladders[0].images[1])[:16].tobytes())
    return digest.hexdigest()
