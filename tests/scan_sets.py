"""Builds folders that look like one set of cores scanned at several magnifications.

The geometry is SciPy's and shares nothing with wsisr's own resampling, so each checks the other.
"""

from dataclasses import dataclass

import numpy as np
import tifffile
from PIL import Image
from scipy import ndimage


@dataclass(frozen=True)
class Scanner:
    """How one folder's scans differ from the given images. Lengths are in the scan's own pixels."""

    ratio: float = 1.0
    """Pixels of the image to one of the scan."""
    blur: float = 0.0
    """Gaussian σ, on top of the averaging over each pixel's area."""
    shift: tuple[float, float] = (0.0, 0.0)
    """Where the scan's centre lies from the image's, as x and y. Beyond the image is glass."""
    rotation: float = 0.0
    """In degrees."""
    gain: tuple[float, float, float] = (1.0, 1.0, 1.0)
    gamma: float = 1.0
    """With `gain`, the colour cast."""
    noise: float = 0.0
    ending: str = ".tif"

    def shape(self, image):
        return np.floor(np.array(image.shape[:2]) / self.ratio).astype(int)

    def view(self, image):
        """The matrix that takes a point (x, y, 1) of the scan to the image. Pixel i covers [i, i + 1)."""
        cos, sin = np.cos(np.radians(self.rotation)), np.sin(np.radians(self.rotation))
        matrix = np.eye(3)
        matrix[:2, :2] = self.ratio * np.array([[cos, -sin], [sin, cos]])
        from_centre = np.array(self.shift) - self.shape(image)[::-1] / 2
        matrix[:2, 2] = np.array(image.shape[1::-1]) / 2 + matrix[:2, :2] @ from_centre
        return matrix

    def scan(self, image, seed=0):
        pixels = image.astype(np.float32)
        if (self.ratio, self.blur, self.shift, self.rotation) != (1, 0, (0, 0), 0):
            sigma = np.sqrt((self.blur * self.ratio) ** 2 + max(0, self.ratio**2 - 1) / 12)
            blurred = ndimage.gaussian_filter(pixels, sigma, axes=(0, 1))
            pixels = resampled(blurred, self.view(image), self.shape(image))
        pixels = 255 * (pixels.clip(0, 255) / 255) ** self.gamma * self.gain
        if self.noise:
            pixels += np.random.default_rng(seed).normal(0, self.noise, pixels.shape)
        return np.rint(pixels).clip(0, 255).astype(np.uint8)


def resampled(image, view, shape):
    """Cubic-spline samples of `image` at the centres of a grid of `shape`, which `view` lays over it."""
    rows, columns = np.indices(shape) + 0.5
    x, y = np.tensordot(view[:2], [columns, rows, np.ones(shape)], 1)
    channels = image.astype(np.float32).transpose(2, 0, 1)
    samples = np.dstack([ndimage.map_coordinates(c, [y - 0.5, x - 0.5], mode="reflect") for c in channels])
    samples[(x < 0) | (y < 0) | (x > image.shape[1]) | (y > image.shape[0])] = 245
    return samples


def build_scan_set(folder, images, scanners, *, mpp=None):
    """Writes `folder/<scanner's name>/<image's name>.tif` for each of both, and returns `folder`.

    `images` and `scanners` are dicts by name. TIFF files record a pixel size if `mpp` gives the images'.
    """
    for seed, (level, scanner) in enumerate(scanners.items()):
        (folder / level).mkdir(parents=True, exist_ok=True)
        for name, image in images.items():
            path, pixels = folder / level / (name + scanner.ending), scanner.scan(image, seed)
            if scanner.ending.lower().endswith((".tif", ".tiff")):
                size = {"resolution": [1e4 / (mpp * scanner.ratio)] * 2, "resolutionunit": 3} if mpp else {}
                tifffile.imwrite(path, pixels, photometric="rgb", tile=(128, 128), **size)
            else:
                Image.fromarray(pixels).save(path)
    return folder
