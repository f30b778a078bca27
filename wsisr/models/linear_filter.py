"""The least-squares filter that every model starts from.

Each stage doubles the resolution with one 9×9 kernel. It gives the *details*, 16 channels at its input's
resolution: how the four output pixels differ from the input pixel (12), the input's colour (3) and a spare.
Those differences are small, so they keep their precision in 16 bits while the image stays in float32.
"""

from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

from wsisr.models.dead_pixels import spikes_of
from wsisr.models.layers import Layer
from wsisr.models.tensors import centre, to_float

REACH = 4
SIDE = 2 * REACH + 1
CHANNELS = 16
DIFFERENCES = 12
UNIT = 8.0
"""Grey levels per unit of the details' differences, or of a network's correction."""


def stage_count(scale: int) -> int:
    return scale.bit_length() - 1


def cascade_margin(reach: int, scale: int, spare: int = 0) -> int:
    """Input pixels of context for stages that each use `reach`, leaving `spare` around the output."""
    for _ in range(stage_count(scale)):
        spare = -(-spare // 2) + reach
    return spare


def bicubic_corner() -> Tensor:
    return _interpolating(torch.tensor([0, 0, -3, 29, 111, -9, 0, 0, 0]) / 128)


@cache
@torch.inference_mode(False)  # Training uses it too.
def _bilinear_kernel(device: torch.device, dtype: torch.dtype) -> Tensor:
    return details_kernel(_interpolating(torch.tensor([0, 0, 0, 1, 3, 0, 0, 0, 0]) / 4).to(device), dtype)


def _interpolating(taps: Tensor) -> Tensor:
    kernel = taps.outer(taps)
    kernel[REACH, REACH] -= 1
    return torch.eye(3)[:, :, None, None] * kernel


def first_details(crops: Tensor, kernel: Tensor, spare_dead: bool) -> tuple[Tensor, Tensor]:
    """8-bit crops as an image, and its details. With `spare_dead`, a dead pixel is only interpolated."""
    image = to_float(crops)
    if not spare_dead or (spikes := spikes_of(crops)) is None:
        return image, details_of(image, kernel)
    bilinear = _bilinear_kernel(kernel.device, kernel.dtype)
    return image, details_of(image - spikes, kernel) + details_of(spikes + 128, bilinear)


def details_of(image: Tensor, kernel: Tensor) -> Tensor:
    """Pixels go through in pairs: 16-bit convolutions pad three channels to four, but take six whole."""
    pixels = (image - 128).to(kernel.dtype).permute(0, 2, 3, 1)
    count, height, width, _ = pixels.shape
    pairs = Layer(kernel)(pixels.reshape(count, height, width // 2, 6).permute(0, 3, 1, 2))
    return pairs.permute(0, 2, 3, 1).reshape(count, height - 2 * REACH, -1, CHANNELS).permute(0, 3, 1, 2)


def doubled(image: Tensor, details: Tensor, correction: Tensor | None = None) -> Tensor:
    """The image at twice the resolution, over the area of `correction` or else of `details`."""
    side = (details if correction is None else correction).shape[-1]
    parts = centre(details, side).to(torch.float32, copy=True)
    if correction is not None:
        parts += correction
    parts[:, DIFFERENCES : DIFFERENCES + 3] = centre(image, side)
    phases = _phases(parts)
    rows = phases.permute(0, 2, 3, 1).unflatten(3, (2, 6)).transpose(2, 3)
    return rows.reshape(-1, 2 * side, 2 * side, 3).permute(0, 3, 1, 2)


def enlarged(image: Tensor, details: Tensor, kernels: list[Tensor]) -> Tensor:
    """Every stage of the filter, given the first stage's details."""
    image = doubled(image, details)
    for kernel in kernels[1:]:
        image = doubled(image, details_of(image, kernel))
    return image


@cache
def _summing(device: torch.device) -> Tensor:
    with torch.inference_mode(False):  # Training uses it too.
        return torch.cat([torch.eye(DIFFERENCES) * UNIT, torch.eye(3, 4).repeat(4, 1)], 1).to(device).float()


def _phases(parts: Tensor) -> Tensor:
    """Adds the input pixel to each difference. As a matrix: torch is slow on interleaved channels."""
    matrix = _summing(parts.device)
    if parts.is_cpu and torch.backends.mkldnn.is_available():  # Left to choose, torch takes a slower way.
        parts = parts.contiguous(memory_format=torch.channels_last)
        return torch.mkldnn_convolution(parts, matrix[..., None, None], None, [0, 0], [1, 1], [1, 1], 1)
    # A GPU's float32 convolution keeps only 10 bits, which is too few for the image.
    return (parts.permute(0, 2, 3, 1) @ matrix.T).permute(0, 3, 1, 2)


def details_kernel(corner: Tensor, dtype: torch.dtype) -> Tensor:
    """As `details_of` takes it, from the kernel of the top left output pixel."""
    detail = torch.cat([corner, corner.flip(-1), corner.flip(-2), corner.flip(-2, -1)], -4) / UNIT
    detail = detail.to(dtype)
    # A flat colour must stay flat after rounding, so the smallest tap takes up what rounding left over.
    detail[..., 0, 0] -= detail.float().sum((-2, -1)).to(dtype)
    colour = detail.new_zeros(*corner.shape[:-4], CHANNELS - DIFFERENCES, 3, SIDE, SIDE)
    colour[..., :3, :, REACH, REACH] = torch.eye(3, device=corner.device) / 64
    single = torch.cat([detail, colour], -4).movedim(-3, -1)
    pair = torch.cat([F.pad(single, (0, 0, 0, 1)), F.pad(single, (0, 0, 1, 0))], -4)
    return pair.view(*pair.shape[:-2], REACH + 1, 6).movedim(-1, -3)
