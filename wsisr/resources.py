"""What this process may use of the machine."""

import math
import os
import re
from contextlib import suppress
from pathlib import Path

from wsisr.errors import UsageError


def allotted_cpus() -> int:
    """The least of the CPU affinity, a container's quota and a SLURM job's allocation."""
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    with suppress(OSError, ValueError):
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        limits.append(math.ceil(int(quota) / int(period)))
    with suppress(KeyError, ValueError):
        limits.append(int(os.environ["SLURM_CPUS_PER_TASK"]))
    return max(1, min(limits))


def check_device(device: str) -> None:
    if not re.fullmatch(r"auto|cpu|cuda(:(0|[1-9]\d?))?", str(device)):
        raise UsageError(f"the device must be auto, cpu, cuda or cuda:N, not {device!r}")


def check_threads(threads: int | None) -> None:
    if threads is not None and not 1 <= threads <= 1024:
        raise UsageError(f"threads must be 1 to 1024, not {threads}")
