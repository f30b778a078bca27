"""An uncompressed Zarr array of RGB pixels, which each thread reads and writes by itself.

Zarr would hand every slice to its event loop's thread, and that to a third. With all cores busy, waiting for
those to be scheduled takes several times as long as the copy.
"""

import asyncio
from collections.abc import Coroutine
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.abc.store import ByteRequest
from zarr.core.buffer import Buffer, BufferPrototype
from zarr.storage import LocalStore

from wsisr.geometry import Region, Size
from wsisr.records import Pixels


class _InlineStore(LocalStore):
    async def get(
        self, key: str, prototype: BufferPrototype | None = None, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        return self.get_sync(key, prototype=prototype, byte_range=byte_range)

    async def set(self, key: str, value: Buffer) -> None:
        self.set_sync(key, value)


class ScratchArray:
    def __init__(self, root: Path, size: Size, chunk: Size) -> None:
        self._store, self._bounds = _InlineStore(root), Region.of(size)
        self._array = zarr.create_array(
            self._store,
            shape=(size.height, size.width, 3),
            chunks=(chunk.height, chunk.width, 3),
            dtype="uint8",
            compressors=None,
            chunk_key_encoding={"name": "default", "separator": "."},
            config={"write_empty_chunks": True},
        ).async_array

    def write(self, region: Region, pixels: Pixels) -> None:
        _run(self._array.setitem(region.within(self._bounds), pixels))

    def read(self, region: Region) -> Pixels:
        return np.asarray(_run(self._array.getitem(region.within(self._bounds))))

    def drop(self, chunk: Region) -> None:
        index = chunk.y // chunk.height, chunk.x // chunk.width, 0
        self._store.delete_sync(self._array.metadata.encode_chunk_key(index))


def _run[T](work: Coroutine[Any, Any, T]) -> T:
    with closing(asyncio.new_event_loop()) as loop:
        return loop.run_until_complete(work)
