"""The map of where a scan is soft."""

from typing import NamedTuple

import numpy as np

from wsisr.evidence.palette import GLASS, SOFTNESS, rgb, shaded
from wsisr.evidence.subject import Subject
from wsisr.geometry import Region, Size
from wsisr.measuring.planes import planes_of, squares
from wsisr.measuring.signs import SIDE, WINDOW
from wsisr.measuring.softness import softness_of
from wsisr.records import Pixels

CELLS = 900
"""At most. Each is judged by a crop at its middle."""
SMALLEST = 64
ENDS = (1.0, 3.0)
"""Of the scale of colours. It is fixed, so that slight differences look slight."""
CLEARLY = 1.5
"""Times the softness of the crispest quarter."""


class FocusMap(NamedTuple):
    pixels: Pixels
    median: float
    soft_share: float
    ends: tuple[float, float] = ENDS


def focus_map(subject: Subject, size: Size) -> FocusMap | None:
    """None if there is no tissue to judge by."""
    values = softness_grid(subject)
    if not (known := values[np.isfinite(values)]).size:
        return None
    colours = shaded((np.nan_to_num(values) - ENDS[0]) / (ENDS[1] - ENDS[0]), SOFTNESS)
    colours[np.isnan(values)] = rgb([GLASS])
    columns, rows = (
        np.arange(shown) * cells // shown for shown, cells in zip(size, values.shape[::-1], strict=True)
    )
    soft = known > CLEARLY * np.percentile(known, 25)
    return FocusMap(colours[rows[:, None], columns], float(np.median(known)), float(soft.mean()))


def softness_grid(subject: Subject) -> np.ndarray:
    """Row × column over the output, and NaN where there is too little tissue."""
    window = subject.window
    pitch = max(SMALLEST, (window.area / CELLS) ** 0.5)
    across, down = (min(max(1, int(length / pitch)), CELLS) for length in window.size)
    width, height = min(SIDE, window.width // across), min(SIDE, window.height // down)
    values = np.full((down, across), np.nan)
    for row, column in np.ndindex(values.shape) if min(width, height) >= WINDOW else ():
        x, y = (2 * column + 1) * window.width // (2 * across), (2 * row + 1) * window.height // (2 * down)
        crop = Region(window.x + x - width // 2, window.y + y - height // 2, width, height)
        luma = planes_of(subject.source.read_filling(crop)[0])[0]
        if _has_tissue(luma):
            values[row, column] = softness_of(luma)
    return values


def _has_tissue(luma: np.ndarray) -> bool:
    """In a quarter of its windows, with noise averaged away."""
    means = squares(luma, 4).mean(1).reshape(len(luma) // 4, -1)
    return bool((np.ptp(squares(means, WINDOW // 4), axis=1) > 7).mean() > 0.25)
