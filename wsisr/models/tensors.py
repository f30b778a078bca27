"""The one place where 8-bit images become float tensors and back.

Inside the models an image is batch × RGB × height × width, in grey levels from 0 to 255. It is float32,
or uint8 where the arithmetic is in integers.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

_ROWS = 32


def to_float(pixels: Tensor) -> Tensor:
    return pixels.permute(0, 3, 1, 2).float()


def to_pixels(image: Tensor) -> Tensor:
    if image.is_floating_point():  # By way of int16, because torch has no fast path from float to uint8.
        image = image.clamp(0, 255).round_().to(torch.int16).to(torch.uint8)
    return torch.stack(image.unbind(1), 3) if image.stride(3) == 1 else image.permute(0, 2, 3, 1)


def resize(pixels: Tensor, height: int, width: int, mode: str) -> Tensor:
    """Pillow's resampling of a batch of 8-bit images. Only the CPU has that."""
    resized = F.interpolate(pixels.permute(0, 3, 1, 2), (height, width), mode=mode, antialias=True)
    return resized.permute(0, 2, 3, 1)


def shuffled(phases: Tensor, scale: int) -> Tensor:
    """`pixel_shuffle` of batch × height × width × channels, which takes torch several times as long."""
    count, height, width, channels = phases.shape
    if phases.requires_grad or not phases.is_cpu:
        return F.pixel_shuffle(phases.permute(0, 3, 1, 2), scale)
    pairs = phases.view(torch.int64).view(count, height, width, -1, scale, scale // 2)
    rows = pairs.permute(0, 3, 1, 4, 2, 5).contiguous().view(torch.float32)
    return rows.view(count, channels // scale**2, height * scale, width * scale)


def repeated(features: Tensor) -> Tensor:
    """Each pixel as 2×2. Torch would copy bytes one by one."""
    if features.is_floating_point():
        return F.interpolate(features, scale_factor=2.0)
    return torch.from_numpy(features.permute(0, 2, 3, 1).numpy().repeat(2, 2).repeat(2, 1)).permute(
        0, 3, 1, 2
    )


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


# On the CPU, torch indexes element by element, while numpy copies whole rows.
def taken(source: Tensor, places: tuple[Tensor, ...]) -> Tensor:
    if not source.is_cpu:
        return source[places]
    return torch.from_numpy(_bits(source)[tuple(axis.numpy() for axis in places)]).view(source.dtype)


def put(target: Tensor, places: tuple[Tensor, ...], values: Tensor) -> None:
    if target.is_cpu:
        _bits(target)[tuple(axis.numpy() for axis in places)] = _bits(values)
    else:
        target[places] = values


def _bits(tensor: Tensor) -> NDArray[Any]:
    """Numpy has no bfloat16."""
    return tensor.view(torch.int16 if tensor.itemsize == 2 else tensor.dtype).numpy()
