"""Keeps things for reuse, safely among threads and across a fork."""

import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import cast


class PerProcess[V]:
    """A forked child makes its own: it has none of its parent's threads, and shares its file positions."""

    def __init__(self, make: Callable[[], V]) -> None:
        self._make = make
        self._made: dict[int, V] = {}

    def get(self) -> V:
        process = os.getpid()
        if process not in self._made:
            self._made.setdefault(process, self._make())
        return self._made[process]


class _Slot[V]:
    def __init__(self) -> None:
        self.making = threading.Lock()
        self.value: V | None = None


class Cache[K: Hashable, V]:
    """The values that were used last. Of the threads that want one, only the first makes it."""

    def __init__(self, capacity: int) -> None:
        self._capacity = max(1, capacity)
        self._state = PerProcess(lambda: (threading.Lock(), OrderedDict[K, _Slot[V]]()))

    def __reduce__(self) -> tuple[type[Cache[K, V]], tuple[int]]:
        """It pickles as an empty one."""
        return type(self), (self._capacity,)

    def get(self, key: K, make: Callable[[K], V]) -> V:
        return self.get_all([key], lambda keys: map(make, keys))[0]

    def get_all(self, keys: Sequence[K], make: Callable[[list[K]], Iterable[V]]) -> list[V]:
        """`make` is given the keys that are missing, in their order, so that it can work on them together."""
        slots = self._slots(keys)
        while missing := [key for key in keys if slots[key].value is None]:
            # A thread waits only while it holds nothing, so no two can wait for each other.
            claimed = [key for key in missing if slots[key].making.acquire(blocking=False)]
            try:
                if wanted := [key for key in claimed if slots[key].value is None]:
                    for key, value in zip(wanted, make(wanted), strict=True):
                        slots[key].value = value
            finally:
                for key in claimed:
                    slots[key].making.release()
            if not claimed:
                with slots[missing[0]].making:
                    pass
        return [cast(V, slots[key].value) for key in keys]

    def clear(self) -> None:
        lock, kept = self._state.get()
        with lock:
            kept.clear()

    def _slots(self, keys: Sequence[K]) -> dict[K, _Slot[V]]:
        lock, kept = self._state.get()
        with lock:
            slots = {key: kept.pop(key) if key in kept else _Slot() for key in keys}
            kept.update(slots)
            while len(kept) > self._capacity:
                kept.popitem(last=False)
        return slots
