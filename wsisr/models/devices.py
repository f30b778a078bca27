"""Devices: choosing one, its precision and threads, and moving pixels to it and back."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from queue import SimpleQueue

import numpy as np
import torch
from torch import Tensor

from wsisr.errors import UsageError
from wsisr.records import Pixels

STREAMS = 3
"""Blocks on a GPU at once: enough for one's copies to overlap another's convolutions."""

_lock = threading.Lock()


def find_device(name: str, slot: int = 0) -> torch.device:
    """Unless `name` has an index, processes with different `slot`s take different GPUs."""
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    count = torch.cuda.device_count()
    index = int(name.partition(":")[2] or slot % max(1, count))
    if index >= count:
        raise UsageError(f"device {name} is not available: torch sees {count} GPUs")
    try:
        torch.cuda.init()
    except RuntimeError as error:  # As in a data loader's worker, forked from a process that has used CUDA.
        if name == "auto":
            return torch.device("cpu")
        raise UsageError(f"device {name} is not available: {error}") from error
    return torch.device("cuda", index)


def fastest_precision(device: torch.device) -> torch.dtype:
    """For convolutions. Without native instructions bfloat16 is slower than float32."""
    if device.type == "cuda":
        return torch.float16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


def has_fast_integers(device: torch.device) -> bool:
    """Without VNNI, 8-bit convolutions are slow and can overflow."""
    return device.type == "cpu" and torch.cpu._is_vnni_supported()


def free_memory(gpu: torch.device) -> int:
    """With what torch holds but is not using."""
    return (
        torch.cuda.mem_get_info(gpu)[0] + torch.cuda.memory_reserved(gpu) - torch.cuda.memory_allocated(gpu)
    )


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def own_stream(device: torch.device) -> Iterator[None]:
    """On a GPU, waits for one of its streams to be free and works on that."""
    if device.type == "cpu":
        yield
        return
    with _lock:
        free = _streams(device)
    stream = free.get()
    try:
        stream.wait_stream(torch.cuda.default_stream(device))  # That is where the weights were made.
        with torch.cuda.stream(stream):
            yield
    finally:
        free.put(stream)


def upload(pixels: Pixels, device: torch.device) -> Tensor:
    tensor = torch.from_numpy(np.require(pixels, requirements=["C", "W"]))
    return tensor if device.type == "cpu" else tensor.pin_memory().to(device, non_blocking=True)


def download(pixels: Tensor) -> Pixels:
    if pixels.is_cpu:
        return pixels.numpy()
    return torch.empty(pixels.shape, dtype=pixels.dtype, pin_memory=True).copy_(pixels).numpy()


@cache
def _streams(device: torch.device) -> SimpleQueue[torch.cuda.Stream]:
    free: SimpleQueue[torch.cuda.Stream] = SimpleQueue()
    for _ in range(STREAMS):
        free.put(torch.cuda.Stream(device))
    return free
