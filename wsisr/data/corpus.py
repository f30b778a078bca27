"""Loads what a run learns from and what it is validated on, within a fixed amount of memory."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from wsisr.data.samples import Notify, Sample, Samples
from wsisr.errors import DataError

SIDE = 512
CROPS = 1000
"""Shared among the slides or cores."""
CROPS_EACH = 100
MEMORY = 1500 << 20
HELD_OUT = 0.15
VALIDATION_SIDE = 256
VALIDATION_CROPS = 32


class Corpus(NamedTuple):
    samples: list[Sample]
    held_out: list[Sample]
    unreadable: list[str]


def load_corpus(data: Path, val: Path | None, seed: int, notify: Notify) -> Corpus:
    """It is split by slide or core."""
    samples, unreadable = _load(data, SIDE, CROPS, seed, notify)
    if val is not None:
        held_out, more = _load(val, VALIDATION_SIDE, VALIDATION_CROPS, seed, notify)
        validated = {mark for sample in held_out for mark in (sample.digest, *sample.fingerprints)}
        others = [each for each in samples if validated.isdisjoint({each.digest, *each.fingerprints})]
        if not others:
            notify("the validation files are the training files, so the validation gains will be too high")
        elif shared := len(samples) - len(others):
            notify(f"not training on {shared} of {len(samples)} slides or cores: they are validated on")
        return Corpus(others or samples, held_out, unreadable + more)
    if len(samples) < 2:
        only = f"{samples[0].name} is the only usable slide or core"
        raise DataError(f"{only}, and validation needs another: add one, or give --val")
    order = np.random.default_rng(seed).permutation(len(samples))
    count = min(VALIDATION_CROPS, max(1, round(HELD_OUT * len(samples))))
    held_out, others = ([samples[i] for i in sorted(part)] for part in np.split(order, [count]))
    return Corpus(others, held_out, unreadable)


def _load(path: Path, side: int, crops: int, seed: int, notify: Notify) -> tuple[list[Sample], list[str]]:
    found = Samples([path], notify)
    count = min(CROPS_EACH, max(1, crops // len(found)))
    samples, used = [], 0
    for sample in found.take(side, count, seed, shuffled=True):
        samples.append(sample)
        used += sample.nbytes
        if used > MEMORY:
            notify(f"using {len(samples)} of {len(found)} slides or cores, drawn at random, to save memory")
            break
    return sorted(samples, key=lambda sample: sample.index), found.unreadable
