"""The least-squares filter that every model starts from.

Each stage doubles the resolution with one 9×9 kernel. It gives the *details*, 16 channels at its input's
resolution: how the four output pixels differ from the input pixel (12), the input's colour (3) and a spare.
Those differences are small, so they keep their precision in 16 bits while the image stays in float32.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cache
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from wsisr.models.dead_pixels import spikes_in
from wsisr.models.layers import Layer
from wsisr.models.native import mixed_channels
from wsisr.models.tensors import centre, taken

REACH = 4
SIDE = 2 * REACH + 1
CHANNELS = 16
DIFFERENCES = 12
UNIT = 8.0
"""Grey levels per unit of the details' differences, or of a network's correction."""
COLOUR_UNIT = 64.0


def stage_count(scale: int) -> int:
    return scale.bit_length() - 1


def cascade_margin(reach: int, scale: int, spare: int = 0) -> int:
    """Input pixels of context for stages that each use `reach`, leaving `spare` around the output."""
    for _ in range(stage_count(scale)):
        spare = -(-spare // 2) + reach
    return spare


def bicubic_corner() -> Tensor:
    return _interpolating(torch.tensor([0, 0, -3, 29, 111, -9, 0, 0, 0]) / 128)


def narrowed(corner: Tensor) -> Tensor:
    """The middle 5×5 of a kernel. On grain that does the same, in a third of the time."""
    middle = centre(corner, 5)
    return middle - middle.mean((-2, -1), keepdim=True)


def mirror_images(corner: Tensor) -> Tensor:
    """The kernels of all four output pixels, from that of the top left one."""
    return torch.cat([corner, corner.flip(-1), corner.flip(-2), corner.flip(-2, -1)], -4)


@dataclass(frozen=True)
class Filtered(ABC):
    """A batch of images with what one stage's kernel makes of them."""

    image: Tensor

    @property
    @abstractmethod
    def details(self) -> Tensor: ...

    @abstractmethod
    def doubled(self, correction: Tensor | None = None) -> Tensor:
        """The image at twice the resolution, over the area of `correction` or else of the details."""

    @abstractmethod
    def add_details(self, part: slice, details: Tensor) -> None:
        """To those of some of the batch."""

    def enlarged(self, later: Sequence[Kernel]) -> Tensor:
        """Through this stage and the later ones."""
        image = self.doubled()
        for kernel in later:
            image = kernel(image).doubled()
        return image

    def part(self, chosen: Tensor) -> Self:
        """Some of the batch."""
        held = (getattr(self, field.name).permute(0, 2, 3, 1) for field in fields(self))
        return type(self)(*(taken(each, (chosen,)).permute(0, 3, 1, 2) for each in held))


class Kernel(ABC):
    """One stage of the filter, in some arithmetic."""

    dtype = torch.float32

    @abstractmethod
    def __call__(self, image: Tensor) -> Filtered: ...

    def of_crops(self, crops: Tensor, spare_dead: bool) -> Filtered:
        """They are 8-bit. With `spare_dead`, a dead pixel is only interpolated."""
        image = crops.permute(0, 3, 1, 2)
        if not (found := list(spikes_in(crops)) if spare_dead else ()):
            return self(image)
        calm = image.clone()
        for part, spikes in found:
            calm[part] = image[part] - spikes
        filtered, cut = self(calm), slice(REACH - 1, 1 - REACH)
        for part, spikes in found:
            filtered.image[part] = image[part]
            filtered.add_details(
                part, _bilinear(crops.device, self.dtype)(spikes[..., cut, cut].to(self.dtype))
            )
        return filtered


class FloatKernel(Kernel):
    """Pixels go through in pairs: 16-bit convolutions pad three channels to four, but take six whole."""

    def __init__(self, corner: Tensor, dtype: torch.dtype) -> None:
        corner = F.pad(corner, [REACH - corner.shape[-1] // 2] * 4)
        detail = (mirror_images(corner) / UNIT).to(dtype)
        # A flat colour must stay flat after rounding, so the smallest tap takes up what rounding left over.
        detail[..., 0, 0] -= detail.float().sum((-2, -1)).to(dtype)
        single = _with_colour(detail).movedim(-3, -1)
        pair = torch.cat([F.pad(single, (0, 0, 0, 1)), F.pad(single, (0, 0, 1, 0))], -4)
        self.dtype, self.layer = dtype, Layer(pair.view(*pair.shape[:-2], REACH + 1, 6).movedim(-1, -3))

    def __call__(self, image: Tensor) -> FloatFiltered:
        image = image.float()
        pixels = (image - 128).to(self.dtype).permute(0, 2, 3, 1)
        count, height, width, _ = pixels.shape
        pairs = self.layer(pixels.reshape(count, height, width // 2, 6).permute(0, 3, 1, 2))
        details = pairs.permute(0, 2, 3, 1).reshape(count, height - 2 * REACH, -1, CHANNELS)
        return FloatFiltered(image, details.permute(0, 3, 1, 2))


@dataclass(frozen=True)
class FloatFiltered(Filtered):
    _details: Tensor

    @property
    def details(self) -> Tensor:
        return self._details

    def doubled(self, correction: Tensor | None = None) -> Tensor:
        side = (self.details if correction is None else correction).shape[-1]
        parts = centre(self.details, side).to(torch.float32, copy=True)
        if correction is not None:
            parts += correction
        parts[:, DIFFERENCES : DIFFERENCES + 3] = centre(self.image, side)
        # The input pixel is added to each difference by a matrix: torch is slow on interleaved channels.
        phases = mixed_channels(parts, _summing(parts.device))
        rows = phases.permute(0, 2, 3, 1).unflatten(3, (2, 6)).transpose(2, 3)
        return rows.reshape(-1, 2 * side, 2 * side, 3).permute(0, 3, 1, 2)

    def add_details(self, part: slice, details: Tensor) -> None:
        self.details[part].add_(details)


def _with_colour(differences: Tensor) -> Tensor:
    """The weights of all the details."""
    colour = differences.new_zeros(*differences.shape[:-4], CHANNELS - DIFFERENCES, 3, SIDE, SIDE)
    colour[..., :3, :, REACH, REACH] = torch.eye(3, device=differences.device) / COLOUR_UNIT
    return torch.cat([differences, colour], -4)


def _interpolating(taps: Tensor) -> Tensor:
    kernel = taps.outer(taps)
    kernel[REACH, REACH] -= 1
    return torch.eye(3)[:, :, None, None] * kernel


@cache
@torch.inference_mode(False)  # Training uses what is cached too.
def _bilinear(device: torch.device, dtype: torch.dtype) -> Layer:
    """Gives the details, with a reach of 1."""
    corner = _interpolating(torch.tensor([0, 0, 0, 1, 3, 0, 0, 0, 0]) / 4)
    weight = centre(_with_colour(mirror_images(corner) / UNIT), 3)
    return Layer(weight.to(dtype).contiguous(memory_format=torch.channels_last).to(device))


@cache
@torch.inference_mode(False)
def _summing(device: torch.device) -> Tensor:
    return torch.cat([torch.eye(DIFFERENCES) * UNIT, torch.eye(3, 4).repeat(4, 1)], 1).float().to(device)
