"""Loads what a run learns from and what it is validated on, within a fixed amount of memory."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from wsisr.data.samples import Notify, Source, Sources
from wsisr.errors import DataError
from wsisr.training import validation

SIDE = 512
TILES = 1000
"""Shared among the slides or cores."""
TILES_EACH = 100
MEMORY = 1500 << 20
HELD_OUT = 0.15


def load_corpus(data: Path, val: Path | None, seed: int, notify: Notify) -> tuple[list[Source], list[Source]]:
    """Training and validation sources. They are split by slide or core."""
    sources = _load(data, SIDE, TILES, seed, notify)
    if val is not None:
        held_out = _load(val, validation.SIDE, validation.TILES, seed, notify)
        names = {Path(source.name).resolve() for source in held_out if source.images}
        others = [source for source in sources if Path(source.name).resolve() not in names]
        if not others:
            notify("the validation files are the training files, so the validation gains will be too high")
        return others or sources, held_out
    if len(sources) < 2:
        only = f"{sources[0].name} is the only usable slide or core"
        raise DataError(f"{only}, and validation needs another: add one, or give --val")
    order = np.random.default_rng(seed).permutation(len(sources))
    count = min(validation.TILES, max(1, round(HELD_OUT * len(sources))))
    return [sources[i] for i in sorted(order[count:])], [sources[i] for i in sorted(order[:count])]


def _load(path: Path, side: int, tiles: int, seed: int, notify: Notify) -> list[Source]:
    found = Sources([path], notify)
    count = min(TILES_EACH, max(1, tiles // len(found)))
    sources, used = [], 0
    for source in found.sample(side, count, seed, shuffled=True):
        sources.append(source)
        used += source.nbytes
        if used > MEMORY:
            notify(f"using {len(sources)} of {len(found)} sources, drawn at random, to keep within memory")
            break
    return sorted(sources, key=lambda source: source.index)
