"""Runs the model on one tile again, and keeps what it decided at every pixel."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
import torch

from wsisr.evidence.subject import Subject
from wsisr.evidence.tile.replay import Episode
from wsisr.geometry import Region
from wsisr.models.settings import Effort
from wsisr.models.star_rl import actions
from wsisr.models.star_rl.upscaler import Move, StarUpscaler
from wsisr.models.tensors import to_float
from wsisr.records import STRENGTHS, Pixels, TileRecord
from wsisr.upscaled.model import Model
from wsisr.upscaled.tiler import Upscaler


@dataclass(frozen=True)
class Trace:
    """Of a whole cell of the model's grid, also where that reaches past the output."""

    result: Pixels
    record: TileRecord
    episode: Episode | None = None
    states: list[list[Pixels]] = field(default_factory=list)


def upscaler_for(model: Model, subject: Subject) -> Upscaler:
    """On the CPU, where saved actions are replayed."""
    made = subject.provenance
    effort = Effort(made.patches, made.threshold)
    return model.upscaler(made.scale, made.degradation, effort=effort, device="cpu", precision=made.precision)


def enlarge(upscaler: Upscaler, subject: Subject, cell: Region) -> tuple[Pixels, list[TileRecord]]:
    bounds = subject.slide.bounds
    return upscaler.run(subject.scanned(upscaler.context(cell)), cell, bounds, bounds.size)


def trace(upscaler: Upscaler, subject: Subject, cell: Region) -> Trace:
    """`cell` is in the slide's pixels. STAR-RL's result comes from replaying its actions."""
    if not isinstance(upscaler, StarUpscaler):
        pixels, (record,) = enlarge(upscaler, subject, cell)
        return Trace(pixels, record)
    moves: list[Move] = []
    upscaler.observer = lambda move: moves.append(
        move._replace(actions=move.actions.clone(), strengths=move.strengths.clone())
    )
    pixels, (record,) = enlarge(upscaler, subject, cell)
    if record["stop"] == "glass":
        context = [(actions.REACH, actions.REACH)] * 2
        start = np.pad(pixels.transpose(2, 0, 1), [(0, 0), *context], "edge").astype(np.float32)
    else:
        with torch.inference_mode():
            crops = torch.tensor(subject.scanned(upscaler.context(cell)))[None]
            start = upscaler.agents.begin(to_float(crops)).image[0].numpy()
    tile, side, steps = subject.in_output(cell), upscaler.settings.patch, upscaler.settings.steps
    worked = _by_patch(moves)
    # The record has spM's order. A place that it lists more than once was worked in several turns.
    keys: list[tuple[int, Region]] = []
    for patch in record["patches"]:
        place = Region(patch["x"] - record["x"], patch["y"] - record["y"], side, side)
        keys.append(min(key for key in worked.keys() - keys if key[1] == place))
    taken = [step for key in keys for step in worked[key]]
    episode = Episode(
        start=start,
        tile=np.array(tile),
        shown=np.array(tile.clipped(subject.output.bounds)),
        nudge=np.array(upscaler.agents.nudge, np.float64),
        places=np.array([place for _, place in keys], np.int64).reshape(-1, 4),
        turns=np.array([turn for turn, _ in keys], np.int64),
        probabilities=np.array([patch["probability"] for patch in record["patches"]]),
        actions=np.array([chosen for chosen, _ in taken], np.uint8).reshape(-1, steps, side, side),
        strengths=np.array([each for _, each in taken], np.float32).reshape(-1, steps, len(STRENGTHS)),
    )
    result, states = episode.play()
    return Trace(result, record, episode, states)


def _by_patch(moves: list[Move]) -> dict[tuple[int, Region], list[tuple[np.ndarray, np.ndarray]]]:
    """Each step's actions and strengths, by turn and place."""
    steps = defaultdict(list)
    for move in moves:
        for place, chosen, strengths in zip(move.regions, move.actions, move.strengths, strict=True):
            steps[move.turn, place].append((chosen.numpy(), strengths.numpy()))
    return steps
