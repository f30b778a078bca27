"""Finds tiles with nothing on them: bare glass, black background, unscanned areas."""

from torch import Tensor

from wsisr.models.tensors import resize

# In grey levels. A tile that exceeds any of them in any channel goes to the model.
SMOOTHED_RANGE = 6
"""After the sensor's noise is averaged away. Faint tissue exceeds it."""
LOPSIDED = 7
"""Noise reaches as far above the background as below it. A fat cell's thin wall, or a speck, does not."""
RAW_RANGE = 40
SMOOTHING = 4


def is_glass(crops: Tensor) -> Tensor:
    """For 8-bit tiles with their context, so that a cell just outside a tile counts too."""
    lowest, highest = _extremes(crops)
    faint = (highest - lowest <= RAW_RANGE).all(1)
    if not faint.any():
        return faint
    side = crops.shape[1] // SMOOTHING
    low, high = _extremes(resize(crops, side, side, "bilinear"))
    lopsided = ((highest - high) - (low - lowest)).abs()
    return ((high - low <= SMOOTHED_RANGE) & (lopsided <= LOPSIDED)).all(1) & faint


def _extremes(crops: Tensor) -> tuple[Tensor, Tensor]:
    # Down the rows first, where the reduction is vectorised.
    rows = crops.flatten(2)
    return rows.amin(1).unflatten(1, (-1, 3)).amin(1).int(), rows.amax(1).unflatten(1, (-1, 3)).amax(1).int()
