"""The map of where the model worked, and by how much it changed each tile."""

import math
from typing import NamedTuple

import numpy as np

from wsisr.evidence.palette import AMOUNT, GLASS, rgb, shaded
from wsisr.evidence.slide.survey import Survey
from wsisr.geometry import Size
from wsisr.records import Pixels


class LegendEntry(NamedTuple):
    label: str
    colour: str
    tiles: int


class WorkMap(NamedTuple):
    pixels: Pixels
    kinds: list[LegendEntry]
    largest: float
    """The largest change of a tile. It is 0 if the log has none, and then worked tiles are one colour."""
    darkest: int
    """The change at the dark end of the scale: a whole level, so that a slight change looks slight."""


def work_map(survey: Survey, output: Size, size: Size) -> WorkMap:
    tiles, glass = survey.tiles, survey.stopped("glass")
    sound, largest = ~tiles["filled"], float(tiles["change"].max())
    kinds = (
        ("Worked by the model", AMOUNT[1], survey.worked & sound),
        ("Left as the linear filter made it", "#e6d9a8", ~survey.worked & ~glass & sound),
        ("Bare glass, which needs no network", GLASS, glass & sound),
        ("Unreadable in the scan, filled with white", "#d55e00", ~sound),
    )
    colours = np.empty((len(tiles), 3), np.uint8)
    for _, colour, members in kinds:
        colours[members] = rgb([colour])
    if largest:
        colours[kinds[0][2]] = shaded(tiles["change"][kinds[0][2]] / math.ceil(largest), AMOUNT)
    columns, rows = (
        np.searchsorted(starts, (np.arange(shown) + 0.5) * length / shown, "right") - 1
        for starts, length, shown in zip((survey.columns, survey.rows), output, size, strict=True)
    )
    pixels = colours[rows[:, None] * len(survey.columns) + columns]
    legend = [
        LegendEntry(label, colour, int(members.sum())) for label, colour, members in kinds if members.any()
    ]
    return WorkMap(pixels, legend, largest, math.ceil(largest))
