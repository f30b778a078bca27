"""Photographs true images with random cameras."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from wsisr.data.images import random_square, turned
from wsisr.data.samples import Sample
from wsisr.data.simulation.camera import Camera
from wsisr.data.simulation.cameras import random_camera
from wsisr.data.simulation.filters import blurred, shrunk, unsharp
from wsisr.data.simulation.stains import restained, vivid, with_glass
from wsisr.measuring.meter import Meter
from wsisr.measuring.signs import SIDE, Signs, signs_of
from wsisr.models.linear_filter import stage_count
from wsisr.models.tensors import resize, to_float, to_pixels
from wsisr.records import Measures, Pixels
from wsisr.slides.regions import mirrored_crop

SIDES = {2: SIDE, 4: 96, 8: 56}
"""Of a scan at each scale: about as much as a true image can fill."""
SHRUNK_SHARE = 0.25
"""Of specimens that are reduced by up to 2 first, for the look of a lower magnification."""
SHARPENED_SHARE = 0.35
"""Of specimens that look as if their own scanner had sharpened them. Half of those scanners were soft."""
GRAINY_SHARE = 0.1
"""Of the others, that look as if it had been soft and noisy."""
GLASS_SHARE = 0.22
SMALL_SHARES = {2: 0.15, 4: 0.4, 8: 0.6}
"""Of scans that are measured on only a small part."""
GIVEN_SHARE = 0.4
"""Of unsharpened scans whose blur the model is told, as `--blur` does."""


@dataclass(frozen=True)
class Shot:
    camera: Camera
    images: dict[int, Pixels]
    """By factor: 1 is the scan, and the others are what a model should make of it."""
    signs: Signs
    blur_given: bool
    light: Tensor
    """The scan with no noise or compression."""

    def measures(self, meter: Meter) -> Measures:
        return meter.read([self.signs]).told(self.camera.blur if self.blur_given else None)


class Simulated:
    def __init__(self, samples: Sequence[Sample], lossless_share: float, vivid_share: float = 0) -> None:
        self.lossless_share, self.vivid_share = lossless_share, vivid_share
        self.images = [image for sample in samples for image in sample.images]
        areas = np.array([image.size for image in self.images])
        self.shares = areas / areas.sum()

    def shoot(self, rng: np.random.Generator, scale: int, least_side: int = 0) -> Shot:
        camera, side = random_camera(rng, self.lossless_share), max(SIDES[scale], least_side)
        light, truth = camera.focus(self._specimen(rng, side * scale), scale, rng)
        spare = [(0, 0), (0, 0), *[(0, max(0, SIDE - side))] * 2]
        scan = camera.record(torch.from_numpy(np.pad(light.numpy(), spare, "symmetric")), rng)
        seen = round(8 * 2 ** rng.uniform(0.5, 3.5)) if rng.random() < SMALL_SHARES[scale] else SIDE
        signs = signs_of(mirrored_crop(scan, random_square(rng, scan, seen)), camera.container)
        given = not camera.amount and rng.random() < GIVEN_SHARE
        images = {1: np.ascontiguousarray(scan[:side, :side])}
        # Where the evidence is weak, a model learns to stay nearer to bicubic.
        caution = 0 if given else max(0, 0.7 - 1.6 * signs.evidence)
        for factor in (2 << stage for stage in range(stage_count(scale))):
            wanted = shrunk(truth, scale // factor)
            if caution:
                plain = resize(torch.from_numpy(images[1])[None], side * factor, side * factor, "bicubic")
                wanted = torch.lerp(wanted, to_float(plain), caution)
            images[factor] = to_pixels(wanted)[0].numpy()
        return Shot(camera, images, signs, given, light)

    def _specimen(self, rng: np.random.Generator, side: int) -> Tensor:
        image = self.images[rng.choice(len(self.images), p=self.shares)]
        room = min(2, min(image.shape[:2]) / side)
        taken = int(side * rng.uniform(1, room)) if room > 1 and rng.random() < SHRUNK_SHARE else side
        pixels = mirrored_crop(image, random_square(rng, image, taken))
        if taken > side:
            pixels = resize(torch.tensor(pixels)[None], side, side, "bicubic")[0].numpy()
        planes = turned(pixels, int(rng.integers(8))).transpose(2, 0, 1).astype(np.float32, order="C")
        specimen = restained(torch.from_numpy(planes)[None], rng)
        if self.vivid_share and rng.random() < self.vivid_share:
            specimen = vivid(specimen, rng)
        if rng.random() < GLASS_SHARE:
            specimen = with_glass(specimen, rng)
        if rng.random() < SHARPENED_SHARE:
            softness = rng.uniform(0.5, 1.8) * (rng.random() < 0.5)
            amount, radius = rng.uniform(0.3, 1.5) + softness / 2, rng.uniform(0.8, 2) + softness
            specimen = unsharp(blurred(specimen, softness), amount, radius, rng.random() < 0.5)
        elif rng.random() < GRAINY_SHARE:
            grain = torch.from_numpy(rng.standard_normal(specimen.shape, np.float32))
            specimen = blurred(specimen, rng.uniform(0, 2)) + rng.uniform(0, 6) * blurred(
                grain, rng.uniform(0, 1.2)
            )
        return specimen.clamp_(0, 255)
