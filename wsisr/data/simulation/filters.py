"""The filters of a simulated camera, on images of batch × RGB × side × side in grey levels."""

from functools import cache

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import ArrayLike
from torch import Tensor

from wsisr.measuring.planes import YCBCR

THREE_TAP_LIMIT = 0.8
"""The widest σ that three taps can have and still peak in the middle."""

_TO_YCBCR = torch.from_numpy(YCBCR)
_TO_RGB = _TO_YCBCR.inverse()


def blurred(image: Tensor, sigma: ArrayLike, shift: ArrayLike = 0, three_taps: bool = False) -> Tensor:
    """A Gaussian blur. `sigma` and `shift` are one number, or a number for each axis and channel."""
    sigmas, shifts = (np.broadcast_to(each, (2, 3))[..., None] for each in (sigma, shift))
    if not sigmas.any():
        return image
    if three_taps and sigmas.max() <= THREE_TAP_LIMIT:
        reach, taps = 1, np.concatenate([sigmas**2 / 2, 1 - sigmas**2, sigmas**2 / 2], 2)
    else:
        reach = int(3.5 * sigmas.max() + np.abs(shifts).max() + 1)
        distances = ((np.arange(-reach, reach + 1) - shifts) / np.maximum(sigmas, 0.05)) ** 2
        taps = np.exp((distances.min(2, keepdims=True) - distances) / 2)
    # Tap by tap: for a convolution, torch would first have to prepare a kernel of every new size.
    side, image = image.shape[-1], F.pad(image, [reach] * 4, "replicate")
    for axis, weights in enumerate(torch.tensor(taps / taps.sum(2, keepdims=True), dtype=torch.float32), 2):
        lines = image.unfold(axis, side, 1).movedim(axis, 0).movedim(-1, axis + 1)
        image = torch.zeros(lines.shape[1:])
        for line, weight in zip(lines, weights.T[:, :, None, None], strict=True):
            image.addcmul_(line, weight)
    return image


def shrunk(image: Tensor, factor: int) -> Tensor:
    """Pillow's bicubic reduction."""
    if factor == 1:
        return image
    matrix = _bicubic_matrix(image.shape[-1], factor)
    return matrix @ (image @ matrix.T)


def unsharp(image: Tensor, amount: float, sigma: float, luma_only: bool = False) -> Tensor:
    if not amount:
        return image
    detail = image - blurred(image, sigma)
    return image + amount * (to_ycbcr(detail)[:, :1] if luma_only else detail)


def demosaiced(image: Tensor) -> Tensor:
    """Through a Bayer mosaic: green is interpolated, and then how red and blue differ from it."""
    seen = torch.zeros_like(image[:1])
    seen[:, 0, ::2, ::2] = seen[:, 2, 1::2, 1::2] = 1
    seen[:, 1] = 1 - seen[:, 0] - seen[:, 2]

    def filled(values: Tensor) -> Tensor:
        return torch.lerp(blurred(values * seen, 0.5) / blurred(seen, 0.5), values, seen)

    # Green follows the curvature of the colour that was seen in its place.
    curvature = ((image - blurred(image * seen, 1.2) / blurred(seen, 1.2)) * seen)[:, ::2].sum(
        1, keepdim=True
    )
    green = filled(image)[:, 1:2] + 0.6 * curvature
    return green + filled(image - green)


def to_ycbcr(image: Tensor) -> Tensor:
    return (_TO_YCBCR @ image.flatten(2)).view(image.shape)


def to_rgb(image: Tensor) -> Tensor:
    return (_TO_RGB @ image.flatten(2)).view(image.shape)


@cache
def _bicubic_matrix(side: int, factor: int) -> Tensor:
    identity = torch.eye(side)[None, None]
    return F.interpolate(identity, (side // factor, side), mode="bicubic", antialias=True)[0, 0]
