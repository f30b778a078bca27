"""Runs the model on one tile again, and keeps what it decided at every pixel."""

from dataclasses import dataclass, field

import numpy as np
import torch

from wsisr.evidence.subject import Subject
from wsisr.evidence.tile.replay import Episode
from wsisr.geometry import Region
from wsisr.measuring.sample import measure_slide
from wsisr.models.star_rl import actions
from wsisr.models.star_rl.decisions import Episodes, Patches
from wsisr.models.star_rl.upscaler import StarUpscaler
from wsisr.records import Pixels, TileRecord
from wsisr.upscaled.model import Model


@dataclass(frozen=True)
class Trace:
    """Of a whole cell of the model's grid, also where that reaches past the output."""

    result: Pixels
    record: TileRecord
    episode: Episode | None = None
    states: list[list[Pixels]] = field(default_factory=list)


def trace(model: Model, subject: Subject, cell: Region) -> Trace:
    """`cell` is in the source's pixels. STAR-RL's result comes from replaying its actions."""
    made, bounds = subject.provenance, subject.source.bounds
    # A bicubic output has no measures, but the filter that it is shown against takes them.
    meter = None if made.measures else model.meter
    # On the CPU, where saved actions are replayed.
    tiler = model.tiler(
        made.scale,
        measure_slide(subject.scan, meter) if meter else made.degradation,
        patches=made.patches,
        threshold=made.threshold,
        device="cpu",
        precision=made.precision if made.arithmetic in (None, "int8") else "float32",
    )
    context = subject.source.read_mirrored(tiler.context(cell))
    enlarged = tiler.enlarge(context, cell, bounds, bounds.size)
    (record,), batch = enlarged.records(enlarged.area), enlarged.batches[-1]
    if not isinstance(tiler.upscaler, StarUpscaler):
        return Trace(enlarged.canvas, record)
    agents = tiler.upscaler.agents
    if isinstance(batch.decisions, Episodes):
        patches = batch.decisions.patches
        with torch.inference_mode():
            start = agents.begin(torch.tensor(context)[None]).image[0].float().contiguous().numpy()
    else:  # Glass.
        patches = Patches.none(agents.settings)
        reach = [(actions.REACH, actions.REACH)] * 2
        start = np.pad(enlarged.canvas.transpose(2, 0, 1), [(0, 0), *reach], "edge").astype(np.float32)
    tile = made.from_source(cell)
    episode = Episode(
        start=start,
        tile=np.array(tile),
        shown=np.array(tile.clipped(subject.output.bounds)),
        nudge=np.array(agents.nudge, np.float64),
        places=np.pad(patches.corner, ((0, 0), (0, 2)), constant_values=agents.settings.patch),
        turns=patches.turn,
        probabilities=np.array([patch["probability"] for patch in record["patches"]]),
        actions=patches.actions,
        strengths=patches.strengths,
    )
    result, states = episode.play()
    return Trace(result, record, episode, states)
