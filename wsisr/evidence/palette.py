"""The colours and names that the picture and the page share. They stay apart for colour-blind readers."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from PIL import ImageColor

from wsisr.records import ACTIONS, Pixels

INK, MUTED, RULE = "#1c2430", "#5a6472", "#d9dde3"

_LEGEND = {  # Paul Tol's "muted" scheme.
    "sobel_left": ("Edge, left", "#332288"),
    "sobel_right": ("Edge, right", "#88ccee"),
    "sobel_up": ("Edge, up", "#117733"),
    "sobel_down": ("Edge, down", "#44aa99"),
    "laplace": ("Contrast", "#aa4499"),
    "gaussian": ("Smooth", "#999933"),
    "sharpen": ("Sharpen", "#882255"),
    "add": ("Lighten", "#ddcc77"),
    "subtract": ("Darken", "#cc6677"),
    "nothing": ("Leave alone", "#e8e8e8"),
}
ACTION_NAMES, ACTION_COLOURS = zip(*(_LEGEND[action] for action in ACTIONS), strict=True)

SIGNED = ("#14447e", "#6aa5cf", "#ffffff", "#f0a35c", "#9a3f06")
"""From darker through unchanged to lighter."""
AMOUNT = ("#bfe0ee", "#5aa6cf", "#2361a5", "#101f55")
SOFTNESS = ("#fbeec1", "#f0a35c", "#c2452d", "#5c1240")
"""From crisp to soft."""
GLASS = "#f4f5f7"


def rgb(colours: Sequence[str]) -> Pixels:
    return np.array([ImageColor.getrgb(colour) for colour in colours], np.uint8)


def shaded(shares: ArrayLike, ramp: Sequence[str]) -> Pixels:
    """The colours of values from 0 to 1."""
    stops, values = np.linspace(0, 1, len(ramp)), np.asarray(shares, float)
    return (
        np.stack([np.interp(values, stops, channel) for channel in rgb(ramp).T], -1).round().astype(np.uint8)
    )
