"""Feeds a GPU. The tiles that all threads have ready go as one batch, whatever blocks they are of.

A thread that gets one of the GPU's streams sends the batch, its own tiles or not, and waits for it once.
"""

import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from functools import cache
from operator import itemgetter
from queue import SimpleQueue
from typing import Any, NamedTuple

import torch
from torch import Tensor

from wsisr.models.devices import gpus, working_on
from wsisr.models.upscaler import Upscaler
from wsisr.upscaled.batches import Batches, Restored

STREAMS = 3
"""Batches on a GPU at once: enough for one's copies to overlap another's convolutions."""
PIXEL_BYTES = 512
"""GPU memory to allow for each output pixel of a batch."""
MOST_PIXELS = 1 << 24
"""A larger batch is no faster, and its result takes pinned memory on the host."""


class _Request(NamedTuple):
    crops: Tensor
    extents: Tensor
    result: Future[Restored | None]
    """None if it is to be asked for again, in smaller parts."""


class GpuBatches(Batches):
    def __init__(self, upscaler: Upscaler) -> None:
        super().__init__(upscaler)
        self._gpu = gpu = upscaler.setup.device
        self._streams, self._waiting, self._lock = _streams(gpu), deque[_Request](), threading.Lock()
        free = gpus().mem_get_info(gpu)[0] + gpus().memory_reserved(gpu) - gpus().memory_allocated(gpu)
        pixels = min(MOST_PIXELS, free // (STREAMS * PIXEL_BYTES))
        self.size = 1 << max(0, (pixels // upscaler.tile_output_px**2).bit_length() - 1)
        """The most tiles in a batch."""

    def restore(self, crops: Tensor, extents: Tensor) -> Iterator[Restored]:
        while len(crops):
            size = self.size
            request = _Request(crops[:size], extents[:size], Future())
            self._waiting.append(request)
            while not (request.result.running() or request.result.done()):
                stream = self._streams.get()
                try:
                    self._serve(stream, request)
                finally:
                    self._streams.put(stream)
            if restored := request.result.result():
                yield restored
                crops, extents = crops[size:], extents[size:]

    def _serve(self, stream: Any, own: _Request) -> None:
        batch, count = list[_Request](), 0
        with self._lock:
            if own.result.running() or own.result.done():
                return
            while self._waiting and (not batch or count + len(self._waiting[0].crops) <= self.size):
                batch.append(self._waiting.popleft())
                batch[-1].result.set_running_or_notify_cancel()
                count += len(batch[-1].crops)
        try:
            with working_on(self._gpu):
                restored = self._sent(stream, batch, count)
        except BaseException as error:
            for request in batch:
                request.result.set_exception(error)
            raise
        first = 0
        for request in batch:
            rows = itemgetter(slice(first, first := first + len(request.crops)))
            request.result.set_result(restored and restored.mapped(rows))

    def _sent(self, stream: Any, batch: list[_Request], count: int) -> Restored | None:
        # cuDNN makes a plan for each shape that it meets, so there are few: two for each doubling.
        padded = count + -count % max(1, 1 << count.bit_length() >> 2)
        stream.wait_stream(gpus().default_stream(self._gpu))  # That is where the weights were made.
        try:
            with gpus().stream(stream):
                crops = self._uploaded([request.crops for request in batch], count, padded)
                extents = self._uploaded([request.extents for request in batch], count, padded)
                restored = Restored.by(self.upscaler, crops, extents).mapped(_downloaded)
        except torch.OutOfMemoryError:
            if count == 1:
                raise
            self.size = min(self.size, 1 << (count - 1).bit_length() >> 1)
            return None
        done = gpus().Event(blocking=True)  # Unlike the stream's own wait, this leaves the core to others.
        done.record(stream)
        done.synchronize()
        return restored

    def _uploaded(self, parts: list[Tensor], count: int, padded: int) -> Tensor:
        staged = torch.empty(padded, *parts[0].shape[1:], dtype=parts[0].dtype, pin_memory=True)
        torch.cat(parts, out=staged[:count])
        staged[count:] = 0
        return staged.to(self._gpu, non_blocking=True)


def _downloaded(tensor: Tensor) -> Tensor:
    return torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=True).copy_(tensor, non_blocking=True)


@cache
def _streams(gpu: torch.device) -> SimpleQueue[Any]:
    free: SimpleQueue[Any] = SimpleQueue()
    for _ in range(STREAMS):
        free.put(gpus().Stream(gpu))
    return free
