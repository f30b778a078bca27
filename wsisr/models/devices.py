"""Chooses a device and its precision, and says in wsisr's words what goes wrong on one."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F

from wsisr.caching import PerProcess
from wsisr.errors import DeviceError, ModelError, UsageError
from wsisr.models import native

GPU = "cuda"
"""Torch's name for the kind. The tests put a simulated one here."""
CPU = torch.device("cpu")

_problems: PerProcess[dict[torch.device, str | None]] = PerProcess(dict)


class Found(NamedTuple):
    device: torch.device
    notices: tuple[str, ...] = ()


def gpus() -> Any:
    """`torch.cuda`."""
    return torch.get_device_module(GPU)


def find_device(name: str, slot: int = 0) -> Found:
    """Unless `name` has an index, processes with different `slot`s take different GPUs."""
    if name == "cpu" or (name == "auto" and not gpus().is_available()):
        return Found(CPU)
    count = gpus().device_count()
    index = int(name.partition(":")[2] or slot % max(1, count))
    if index >= count:
        raise UsageError(f"device {name} is not available: torch sees {count} GPUs")
    gpu, problems = torch.device(GPU, index), _problems.get()
    if gpu not in problems:
        problems[gpu] = _problem(gpu)
    if problems[gpu] is None:
        return Found(gpu)
    if name == "auto":
        return Found(CPU, (f"the CPU is used, because torch cannot work on {gpu}: {problems[gpu]}",))
    raise UsageError(f"device {name} is not available: {problems[gpu]}")


def _problem(gpu: torch.device) -> str | None:
    """Torch lists a card that it has no kernels for, and one that a forked process cannot reach."""
    try:
        with gpus().device(gpu):
            ones = torch.ones(1, 8, 3, 3, dtype=fastest_float(gpu), device=gpu)
            F.conv2d(ones, ones).item()
    except RuntimeError as error:
        return _first_line(error)
    return None


def fastest_float(device: torch.device) -> torch.dtype:
    """For convolutions."""
    if device != CPU:
        return torch.float16
    return torch.bfloat16 if native.has_bfloat16() else torch.float32


def training_float(device: torch.device) -> torch.dtype:
    """Training has no loss scaling, so it needs bfloat16's range even where inference uses float16."""
    if device == CPU:
        return fastest_float(device)
    with gpus().device(device):
        return torch.bfloat16 if gpus().is_bf16_supported(including_emulation=False) else torch.float32


@contextmanager
def working_on(device: torch.device) -> Iterator[None]:
    """Makes a GPU this thread's own, which else takes memory on the first one too."""
    try:
        with nullcontext() if device == CPU else gpus().device(device):
            yield
    except torch.OutOfMemoryError as error:
        raise ModelError(f"{device} has too little free memory; free some, or use --device cpu") from error
    except RuntimeError as error:
        if device == CPU:
            raise
        raise DeviceError(f"{device} failed: {_first_line(error)}") from error


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
