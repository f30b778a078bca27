"""Pixels into libvips and out of it."""

import threading

import numpy as np
import pyvips

from wsisr.caching import PerProcess

_BAND_PIXELS = 1 << 20
_forgetting = PerProcess(threading.Lock)


def to_vips(samples: np.ndarray) -> pyvips.Image:
    """Of height × width × samples, without a copy."""
    height, width, bands = samples.shape
    kind = "uchar" if samples.itemsize == 1 else "ushort"
    return pyvips.Image.new_from_memory(np.ascontiguousarray(samples).data, width, height, bands, kind)


def to_array(image: pyvips.Image) -> np.ndarray:
    """Computed in the calling thread: once libvips has started threads of its own, a forked child hangs."""
    samples = np.empty((image.height, image.width, image.bands), "u1" if image.format == "uchar" else "u2")
    region, rows = pyvips.Region.new(image), max(1, _BAND_PIXELS // image.width)
    for y in range(0, image.height, rows):
        band = samples[y : y + rows]
        band[:] = np.frombuffer(region.fetch(0, y, image.width, len(band)), band.dtype).reshape(band.shape)
    return samples


def forget_operations() -> None:
    """libvips remembers its last operations, and with a loader all the memory of its decoder."""
    with _forgetting.get():
        most = pyvips.cache_get_max()
        pyvips.cache_set_max(0)
        pyvips.cache_set_max(most)
