"""Reads a whole action log into a few dozen bytes for each tile."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wsisr.evidence.subject import Subject
from wsisr.geometry import Region
from wsisr.records import ACTIONS, STOPS, Stop, place_of
from wsisr.writing.action_log import parse_line, read_lines

_TILE = np.dtype([("place", "i8", 4), ("stop", "u1"), ("patches", "i4"), ("change", "f8"), ("filled", "?")])


@dataclass(frozen=True)
class Survey:
    tiles: NDArray[np.void]
    """Row by row, with the fields of `_TILE`."""
    columns: NDArray[np.int64]
    rows: NDArray[np.int64]
    """Where the columns and rows of tiles begin."""
    actions: list[int]
    """How often each action was taken."""

    def place(self, index: int | np.integer) -> Region:
        return Region(*self.tiles["place"][index].tolist())

    def stopped(self, reason: Stop) -> NDArray[np.bool]:
        return self.tiles["stop"] == STOPS.index(reason)

    @property
    def worked(self) -> NDArray[np.bool]:
        return self.stopped("done") | (self.tiles["patches"] > 0)

    def candidates(self) -> NDArray[np.intp]:
        """The tiles worth looking at: with tissue, not filled, and no slivers, as far as there are such."""
        chosen = np.ones(len(self.tiles), bool)
        areas = self.tiles["place"][:, 2:].prod(1)
        for wish in (~self.stopped("glass"), ~self.tiles["filled"], areas * 4 >= areas.max()):
            if (chosen & wish).any():
                chosen &= wish
        return np.flatnonzero(chosen)


def survey(subject: Subject) -> Survey:
    taken = [0] * len(ACTIONS)

    def read() -> Iterator[tuple[Any, ...]]:
        for line in read_lines(subject.log):
            record = parse_line(subject.log, line)
            if patches := record.get("patches", ()):
                counts = (step["counts"] for patch in patches for step in patch["steps"])
                taken[:] = map(sum, zip(taken, *counts, strict=True))
            place = place_of(record)
            stop = STOPS.index(record["stop"])
            yield place, stop, len(patches), record.get("change", 0), record.get("filled", False)

    try:
        tiles = np.fromiter(read(), _TILE)
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise subject.damaged_log() from error
    tiles = tiles[np.lexsort(tiles["place"].T[:2])]
    columns, rows = (np.unique(np.append(tiles["place"][:, axis], 0)) for axis in (0, 1))
    width, height = subject.output.info.size
    if len(tiles) != len(columns) * len(rows) or columns[0] or rows[0]:
        raise subject.damaged_log()
    grid = (
        *np.meshgrid(columns, rows),
        *np.meshgrid(np.diff(columns, append=width), np.diff(rows, append=height)),
    )
    places = np.stack(grid, -1).reshape(-1, 4)
    if (tiles["place"] != places).any() or places[:, 2:].min() < 1 or not np.isfinite(tiles["change"]).all():
        raise subject.damaged_log()
    return Survey(tiles, columns, rows, taken)
