"""The one place where 8-bit images become float tensors and back.

Inside the models an image is float32, batch × RGB × height × width, in grey levels from 0 to 255.
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

_ROWS = 32


def to_float(pixels: Tensor) -> Tensor:
    return pixels.permute(0, 3, 1, 2).float()


def to_pixels(image: Tensor) -> Tensor:
    """Raises `FloatingPointError` where reduced precision has overflowed, which would otherwise be black."""
    if not image.sum().isfinite():
        raise FloatingPointError
    # By way of int16, because torch has no fast path from float to uint8.
    pixels = image.clamp(0, 255).round_().to(torch.int16).to(torch.uint8)
    return torch.stack(pixels.unbind(1), 3) if pixels.stride(3) == 1 else pixels.permute(0, 2, 3, 1)


def resize(pixels: Tensor, height: int, width: int, mode: str) -> Tensor:
    """Pillow's resampling of a batch of 8-bit images. Only the CPU has 8-bit kernels."""
    if pixels.is_cpu:
        resized = F.interpolate(pixels.permute(0, 3, 1, 2), (height, width), mode=mode, antialias=True)
        return resized.permute(0, 2, 3, 1)
    for size in ((pixels.shape[1], width), (height, width)):  # Pillow rounds after each axis.
        pixels = to_pixels(F.interpolate(to_float(pixels), size, mode=mode, antialias=True))
    return pixels


def by_rows(function: Callable[[Tensor], Tensor], rows: Tensor) -> Tensor:
    """`function` of a matrix, with the same result for a row however many others there are.

    Vectorised kernels leave a ragged remainder to other code, which rounds otherwise. So none is left.
    """
    return function(F.pad(rows, (0, 0, 0, -len(rows) % _ROWS)))[: len(rows)]


def centre(image: Tensor, side: int) -> Tensor:
    """The middle of a batch of square images."""
    cut = (image.shape[-1] - side) // 2
    return image[..., cut : cut + side, cut : cut + side]


def windows(image: Tensor, side: int, step: int) -> Tensor:
    """A view of batch × height × width × channels as batch × row × column × side × side × channels."""
    return image.unfold(1, side, step).unfold(2, side, step).permute(0, 1, 2, 4, 5, 3)
