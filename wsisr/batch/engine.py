"""What the slides of one process share: the threads, and each model, loaded once."""

from __future__ import annotations

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import lru_cache
from typing import TYPE_CHECKING

from wsisr.batch.options import Options
from wsisr.models.checkpoint import read_checkpoint
from wsisr.records import Provenance
from wsisr.resources import allotted_cpus

if TYPE_CHECKING:
    from wsisr.records import Degradation
    from wsisr.upscaled.tiler import Upscaler


class Engine(ExitStack):
    """Torch is imported only once there is work, so skipping a finished batch is quick."""

    def __init__(self, options: Options, slot: int = 0) -> None:
        super().__init__()
        self.options, self.slot = options, slot
        self.threads = options.threads or allotted_cpus()
        self.checkpoint = read_checkpoint(options.model)
        self._lock = threading.Lock()
        self._pool: ThreadPoolExecutor | None = None
        self._upscaler = lru_cache(16)(self._set_up)

    def start(self) -> ThreadPoolExecutor:
        with self._lock:
            if self._pool is None:
                import torch

                from wsisr.models.devices import torch_threads
                from wsisr.upscaled.model import Model

                # Each thread takes a whole block through every stage, which keeps it in that core's cache.
                self.enter_context(torch_threads(1))
                self._model = Model.of(self.checkpoint)
                pool = ThreadPoolExecutor(self.threads, "block", torch.set_num_threads, (1,))
                self._pool = self.enter_context(pool)
        return self._pool

    def upscaler(self, provenance: Provenance) -> Upscaler:
        self.start()
        return self._upscaler(provenance.scale, provenance.degradation)

    def _set_up(self, scale: int, degradation: Degradation) -> Upscaler:
        from wsisr.models.devices import find_device

        options = self.options
        device = str(find_device(options.device, self.slot))
        return self._model.upscaler(
            scale, degradation, effort=options.effort, device=device, precision=options.precision
        )
