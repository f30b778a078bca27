"""A simulated camera: from a specimen to a coarse scan, and to the finer scan that is its truth.

Until they are saved, images are 1 × RGB × side × side in grey levels. Lengths are in coarse pixels.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import imagecodecs
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from wsisr.data.simulation.filters import blurred, demosaiced, shrunk, to_rgb, to_ycbcr, unsharp
from wsisr.records import WAVELET_QUALITY, Coding, Degradation, Pixels


class Codec(NamedTuple):
    quality: float
    coding: Coding
    wavelet_db: int = 0
    """If set, it is JPEG 2000 of this PSNR."""
    shift: tuple[int, int] = (0, 0)
    """Of its grid of blocks."""

    @property
    def degradation(self) -> Degradation:
        return Degradation(quality=WAVELET_QUALITY if self.wavelet_db else self.quality, coding=self.coding)

    def through(self, pixels: Pixels) -> Pixels:
        y, x = self.shift
        moved = np.pad(pixels, ((y, 0), (x, 0), (0, 0)), "symmetric")
        if self.wavelet_db:
            coded = imagecodecs.jpeg2k_encode(moved, level=self.wavelet_db, reversible=False)
            return imagecodecs.jpeg2k_decode(coded)[y:, x:]
        coded = imagecodecs.jpeg8_encode(
            moved,
            level=round(self.quality),
            outcolorspace="RGB" if self.coding == "rgb" else "YCbCr",
            subsampling="420" if self.coding == "subsampled" else "444",
        )
        return imagecodecs.jpeg8_decode(coded)[y:, x:]


@dataclass(frozen=True)
class Camera:
    # Optics
    softness: float = 0.0
    """A blur that the finer scan has too."""
    blur: float = 0.0
    """And one that it does not."""
    three_taps: bool = False
    """Whether `blur` is three of the truth's pixels wide, like the STAR-RL paper's, or a whole Gaussian."""
    aberration: float = 0.0
    """How much the blur differs by axis and channel."""
    fringes: float = 0.0
    """How far red and blue lie from green."""
    # Sensor
    box: bool = False
    """Whether a pixel takes the mean of its area, or else is a bicubic reduction."""
    mosaic: bool = False
    noise: float = 0.0
    """White, in each channel."""
    luma_noise: float = 0.0
    blotches: float = 0.0
    """Coarse noise in chroma."""
    streaks: float = 0.0
    """Noise that runs along the lines."""
    dead: float = 0.0
    """The share of pixels that are stuck at black or at white."""
    # Processing
    chroma_blur: float = 0.0
    amount: float = 0.0
    radius: float = 1.0
    luma_only: bool = False
    """These three are its unsharp mask."""
    truth_amount: float = 0.0
    """Of the finer scan's own unsharp mask."""
    # The file
    codecs: tuple[Codec, ...] = ()
    hidden: bool = False
    """Whether it is saved again losslessly, so that its container tells of no compression."""

    @property
    def container(self) -> Degradation:
        return self.codecs[-1].degradation if self.codecs and not self.hidden else Degradation()

    @property
    def sharpening(self) -> float:
        """As `Measures` has it: the mask's gain at a quarter of a cycle per pixel, over that of σ 1."""
        ours, unit = (1 - math.exp(-((math.pi * sigma) ** 2) / 8) for sigma in (self.radius, 1))
        return self.amount * ours / unit

    def focus(self, specimen: Tensor, scale: int, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """The light that reaches the sensor, and the truth."""
        seen = blurred(specimen, self.softness * scale)
        sigma, shift = np.array(self.blur), rng.normal(0, self.fringes, (2, 3)) * [1, 0, 1]
        if self.aberration:
            unevenly = np.exp(rng.normal(0, self.aberration, (2, 1)) + rng.normal(0, self.aberration, 3) / 2)
            sigma = np.maximum(sigma * unevenly, 0.2)
        light = blurred(seen, sigma * scale, shift * scale, self.three_taps)
        light = F.avg_pool2d(light, scale) if self.box else shrunk(light, scale)
        return light, unsharp(seen, self.truth_amount, self.radius, self.luma_only)

    def record(self, light: Tensor, rng: np.random.Generator) -> Pixels:
        """The pixels of the file."""
        side = light.shape[-1]

        def white(channels: int, height: int = side, width: int = side) -> Tensor:
            return torch.from_numpy(rng.standard_normal((1, channels, height, width), np.float32))

        def coarse(channels: int, height: int, width: int) -> Tensor:
            return F.interpolate(white(channels, height, width), (side, side), mode="bilinear")

        image = light + self.noise * white(3) if self.noise else light
        if self.mosaic:
            image = demosaiced(image)
        if self.chroma_blur or self.blotches:
            planes = blurred(to_ycbcr(image), [0, self.chroma_blur, self.chroma_blur])
            planes[:, 1:] += self.blotches * coarse(2, *rng.integers(side // 10, side // 2 + 1, 2).tolist())
            image = to_rgb(planes)
        if self.luma_noise:
            image = image + self.luma_noise * white(1)
        if self.streaks:
            lines = coarse(1, side, side // int(rng.integers(3, 12)))
            image = image + self.streaks * (lines if rng.random() < 0.5 else lines.mT)
        image = unsharp(image, self.amount, self.radius, self.luma_only)
        pixels = image[0].clamp(0, 255).round().to(torch.uint8).permute(1, 2, 0).contiguous().numpy()
        if self.dead:
            pixels[rng.random((side, side)) < self.dead] = rng.choice([0, 255])
        for codec in self.codecs:
            pixels = codec.through(pixels)
        return pixels
