"""The threads that run models."""

import threading
from concurrent.futures import ThreadPoolExecutor

from wsisr.caching import PerProcess
from wsisr.resources import allotted_cpus

_starting = PerProcess(threading.Lock)


def model_threads(count: int | None = None) -> ThreadPoolExecutor:
    """Threads in each of which torch works alone, whatever it does in the rest of the process.

    Torch rounds differently when it splits an operation among threads of its own, so a tile would depend on
    how many there are. Whole blocks side by side are also faster, since each stays in one core's cache.
    Torch is imported when the first thread starts.
    """
    return ThreadPoolExecutor(count or allotted_cpus(), "model", _work_alone)


def _work_alone() -> None:
    import torch

    with _starting.get():
        default = torch.get_num_threads()
        torch.set_num_threads(1)
        # That also set the count with which new threads begin. Another thread puts it back.
        restoring = threading.Thread(target=torch.set_num_threads, args=(default,))
        restoring.start()
        restoring.join()
