"""What a training run starts from: the model, and the recipe that it follows."""

import math
from pathlib import Path
from typing import NamedTuple

import torch
from msgspec.structs import replace

from wsisr.errors import ModelError, UsageError
from wsisr.models.checkpoint import WEIGHTS, Card, read_checkpoint
from wsisr.models.linear import FilteredNetwork, Linear
from wsisr.models.registry import DEFAULT_MODEL, SHIPPED
from wsisr.models.settings import FilterSettings, NetworkSettings, Settings
from wsisr.training.recipe import Recipe, Training, read_recipe
from wsisr.upscaled.model import Model, load_model

FINE_TUNING = 0.4
"""Of a recipe's default learning rates."""


class Start(NamedTuple):
    model: Model
    training: Training
    parent: str | None
    """The hash of the checkpoint that it comes from."""


def starting_point(
    model: str | None, config: str | Path | None, start: str | Path | None, seed: int | None
) -> Start:
    recipe = read_recipe(Path(config)) if config else None
    start = start or (None if recipe else model or DEFAULT_MODEL)
    checkpoint = read_checkpoint(start) if start else None
    if checkpoint and not checkpoint.card.kind.has_weights:
        raise UsageError(f"{start} has nothing to train")
    if recipe is None:
        assert checkpoint
        recipe = _fine_tuning(checkpoint.card)
    if model and model != start and model != (like := _nearest_shipped(recipe.architecture, recipe.settings)):
        raise UsageError(
            f"the model is {model}, but {config or start} has the architecture and size of {like}"
        )
    training = recipe.training if seed is None else replace(recipe.training, seed=seed)
    if checkpoint:
        card = checkpoint.card
        if (card.architecture, _as_measured(card.settings)) != (
            recipe.architecture,
            _as_measured(recipe.settings),
        ):
            raise ModelError(f"{start} does not have the architecture and [model] settings of {config}")
        # A table of kernels cannot be fitted any more, so such a filter starts again from the shipped one.
        tabulated = card.architecture == "linear" and not checkpoint.meter
        return Start(load_model("linear") if tabulated else Model.of(checkpoint), training, checkpoint.sha256)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(training.seed)
        fresh = Model.untrained(Card(recipe.architecture, recipe.settings))
    if isinstance(fresh.net, FilteredNetwork) and not isinstance(fresh.net, Linear):
        shipped = load_model("linear").net
        assert isinstance(shipped, Linear)
        fresh.net.meter = shipped.meter
        if recipe.settings.start == "linear":
            fresh.net.linear = shipped.linear
    return Start(fresh, training, None)


def _as_measured(settings: Settings) -> Settings:
    return replace(settings, measured=True) if isinstance(settings, FilterSettings) else settings


def _fine_tuning(card: Card) -> Recipe:
    """The shipped model's own loss and data. A network takes gentle steps, of a size that suits a CPU."""
    name, usual = _nearest_shipped(card.architecture, card.settings), Training()
    training, finish = read_recipe(WEIGHTS / f"{name}.toml").training, WEIGHTS / f"{name}-finish.toml"
    if isinstance(card.settings, NetworkSettings):
        last = read_recipe(finish).training if finish.exists() else training
        training = replace(
            training,
            manager_steps=last.manager_steps,
            cost_db=last.cost_db,
            batch=usual.batch,
            learning_rate=FINE_TUNING * usual.learning_rate,
            muon_rate=FINE_TUNING * usual.muon_rate,
            keep="best",
        )
    return Recipe(card.architecture, card.settings, training)


def _nearest_shipped(architecture: str, settings: Settings) -> str:
    """Of the shipped models of an architecture, the one nearest in size."""

    def size(each: Settings) -> float:
        return math.log(each.width**2 * each.depth) if isinstance(each, NetworkSettings) else 0

    recipes = {path.stem: read_recipe(path) for path in WEIGHTS.glob("*.toml") if path.stem in SHIPPED}
    alike = sorted(name for name, recipe in recipes.items() if recipe.architecture == architecture)
    if not alike:
        raise UsageError(f"wsisr cannot train the architecture {architecture}")
    return min(alike, key=lambda name: abs(size(recipes[name].settings) - size(settings)))
