"""Every private call into torch. Each is tried once, and the models do without one that fails."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import ArrayLike
from torch import Tensor

PAIR_LIMIT = 128
"""Without VNNI, a CPU adds two products at a time in 16 bits. So two weights may add up to this at most."""

_GEOMETRY = [1, 1], [0, 0], [1, 1], 1  # Stride, padding, dilation, groups


class IntegerConv:
    """oneDNN's unpadded convolution of uint8 features, channels last, with int8 weights."""

    def __init__(self, weight: ArrayLike, steps: ArrayLike, bias: ArrayLike) -> None:
        """Each channel's sum is multiplied by its one of `steps`, and its `bias` is added."""
        whole = torch.from_numpy(np.array(weight, np.int8, order="C"))
        scales, self._bias = (torch.from_numpy(np.array(each, np.float32)) for each in (steps, bias))
        packed = torch.ops.onednn.qconv_prepack(whole, scales, 1.0, 0, *_GEOMETRY, None)
        self._weights = 1.0, 0, packed, scales, torch.zeros(len(whole), dtype=torch.int64)

    def floats(self, features: Tensor) -> Tensor:
        return self._convolved(features, torch.float32)

    def bytes(self, features: Tensor) -> Tensor:
        """Rounded, and cut off at 0 and 255."""
        return self._convolved(features, None)

    def onto(self, features: Tensor, added: Tensor, step: float, zero: int) -> Tensor:
        """As `bytes`, with `step` × (`added` − `zero`) added first. It overwrites `added`."""
        added = added.contiguous(memory_format=torch.channels_last)
        return torch.ops.onednn.qconv2d_pointwise.binary(
            features,
            *self._weights,
            added,
            self._bias,
            *_GEOMETRY,
            1.0,
            0,
            None,
            step,
            zero,
            "sum",
            None,
            None,
            [],
            None,
        )

    def _convolved(self, features: Tensor, dtype: torch.dtype | None) -> Tensor:
        return torch.ops.onednn.qconv2d_pointwise.default(
            features, *self._weights, self._bias, *_GEOMETRY, 1.0, 0, dtype, "none", [], ""
        )


def _tried(check: Callable[..., object]) -> Callable[..., bool]:
    @cache
    def holds(*arguments: object) -> bool:
        with suppress(AttributeError, KeyError, RuntimeError, TypeError):
            return bool(check(*arguments))
        return False

    return holds


@_tried
def has_integers() -> bool:
    """Whether `IntegerConv` is fast here, and exact at its limits."""
    if torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        return False
    weight = np.full((16, 16, 3, 3), PAIR_LIMIT // 2)
    conv = IntegerConv(weight, 1 / weight.sum((1, 2, 3)), [-155] * 16)
    features, added = (torch.full((1, 16, side, side), 255, dtype=torch.uint8) for side in (4, 2))
    results = conv.floats(features).round(), conv.bytes(features), conv.onto(features, added, 2, 250) - 10
    return all((result == 100).all() for result in results)


@_tried
def has_bfloat16() -> bool:
    """Without instructions for it, it is slower than float32."""
    return torch.cpu._is_avx512_bf16_supported()


def mixed_channels(image: Tensor, matrix: Tensor) -> Tensor:
    """Each pixel's channels times a matrix, in full float32."""
    if image.is_cpu and _has_mkldnn(image.dtype):  # Left to choose, torch takes a slower way.
        return _mkldnn(image.contiguous(memory_format=torch.channels_last), matrix[..., None, None])
    return F.linear(image.permute(0, 2, 3, 1), matrix).permute(0, 3, 1, 2)


def conv2d(features: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """One whose result does not depend on the size of the batch, and whose float32 is whole."""
    if features.is_cpu and _has_mkldnn(features.dtype):  # For some sizes torch would take another kernel.
        return _mkldnn(features, weight, bias)
    if not features.is_cpu and features.dtype == torch.float32 and _has_exact():
        return _exact(features, weight, bias)
    return F.conv2d(features, weight, bias)


def _mkldnn(features: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.mkldnn_convolution(features, weight, bias, [0, 0], [1, 1], [1, 1], 1)


def _exact(features: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """cuDNN would take TF32, and keep 10 bits. The public switch is the whole process's."""
    switches = {"benchmark": False, "deterministic": False, "cudnn_enabled": True, "allow_tf32": False}
    return torch._convolution(features, weight, bias, [1, 1], [0, 0], [1, 1], False, [0, 0], 1, **switches)


@_tried
def _has_mkldnn(dtype: torch.dtype) -> object:
    ones = torch.ones(1, 2, 1, 1, dtype=dtype)
    return _mkldnn(ones, ones) == 2


@_tried
def _has_exact() -> object:
    ones = torch.ones(1, 2, 1, 1)
    return _exact(ones, ones, None) == 2
