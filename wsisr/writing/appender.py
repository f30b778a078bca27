"""A file that only grows, and that can go on from a known length."""

import os
from pathlib import Path


class Appender:
    def __init__(self, path: Path, length: int) -> None:
        """Whatever lies past `length` was never committed, and is cut off."""
        self.descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o666)
        self.length = length
        os.ftruncate(self.descriptor, length)

    def append(self, data: bytes) -> None:
        self.write_at(self.length, data)
        self.length += len(data)

    def write_at(self, offset: int, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            rest = rest[os.pwrite(self.descriptor, rest, offset + len(data) - len(rest)) :]

    def sync(self) -> None:
        os.fsync(self.descriptor)

    def close(self) -> None:
        os.close(self.descriptor)
