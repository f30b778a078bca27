"""A slide's files: reading them from many threads, fingerprinting them, noticing when they change."""

import errno
import hashlib
import os
import weakref
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from wsisr.slides.failures import Refusal

# What goes into a fingerprint is fixed for its version: finished outputs are recognised by it.
_VERSION = 1
_END_BYTES = 64 * 1024
_SAMPLES = 32
_SAMPLE_BYTES = 4096


class File:
    """Positional reads, which need no lock and release the GIL."""

    def __init__(self, path: Path) -> None:
        self._stream = path.open("rb", buffering=0)
        self.size = os.fstat(self._stream.fileno()).st_size
        self.close = weakref.finalize(self, self._stream.close)

    def read(self, offset: int, count: int) -> bytes:
        if self._stream.closed:  # As the system's error, which is never taken for a corrupt tile.
            raise OSError(errno.EBADF, "the slide is closed")
        data = os.pread(self._stream.fileno(), count, offset) if offset + count <= self.size else b""
        if len(data) != count:
            raise Refusal("the file is cut short")
        return data


@dataclass(frozen=True)
class _Stamp:
    size: int
    modified: int
    inode: int
    ctime: int = field(compare=False)


class FileStamps:
    """Remembers the state of some files."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._stamps = {path.absolute(): _stamp(path) for path in paths}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FileStamps) and self._stamps == other._stamps

    @property
    def paths(self) -> list[Path]:
        return list(self._stamps)

    @property
    def modified(self) -> int:
        """When they were last written, in nanoseconds."""
        return max((stamp.modified for stamp in self._stamps.values() if stamp), default=0)

    def changed(self) -> bool:
        """Whether one has been changed, replaced or removed since."""
        return any(_stamp(path) != stamp for path, stamp in self._stamps.items())

    def touched(self) -> bool:
        """Whether one's ctime has moved. An edit that restores the dates does that, but so does `chmod`."""
        pairs = ((stamp, _stamp(path)) for path, stamp in self._stamps.items())
        return any(then and now and then.ctime != now.ctime for then, now in pairs)


def _stamp(path: Path) -> _Stamp | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return _Stamp(status.st_size, status.st_mtime_ns, status.st_ino, status.st_ctime_ns)


def fingerprint(paths: Iterable[Path], *facts: object) -> str:
    """Identifies files by content, whatever their names and order, and `facts` by their `repr`."""
    digest = hashlib.sha256(repr(facts).encode())
    for sample in sorted(map(_sampled, paths)):
        digest.update(sample)
    return f"{_VERSION}:{digest.hexdigest()[:32]}"


def _sampled(path: Path) -> bytes:
    with path.open("rb", buffering=0) as stream:
        size = os.fstat(stream.fileno()).st_size
        spans = [(0, size)]
        if size > 2 * _END_BYTES + _SAMPLES * _SAMPLE_BYTES:
            spans = [(0, _END_BYTES), (size - _END_BYTES, _END_BYTES)]
            spans += [(size * (i + 1) // (_SAMPLES + 1), _SAMPLE_BYTES) for i in range(_SAMPLES)]
        digest = hashlib.sha256(size.to_bytes(8, "little"))
        for offset, count in spans:
            digest.update(os.pread(stream.fileno(), count, offset))
    return digest.digest()
