"""Hashes files whole. The digests of large ones are remembered, so that a rerun need not read them again."""

import hashlib
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import xxhash

type Listing = Mapping[str, Path]
"""Files by their roles, which do not change when they are copied or renamed together."""

REMEMBERED_BYTES = 32 << 20
"""Less than this is read again every time."""
SETTLED_SECONDS = 2.0
"""File times can be this coarse, so a file that is younger could change again and keep them."""


def digest_of(files: Listing, skip: int = 0) -> str:
    """Without each file's first `skip` bytes."""
    note, changed = _note(files, skip)
    with suppress(OSError, ValueError):
        if note and len(remembered := note.read_text()) == 32:
            return remembered
    if time.time() - changed < SETTLED_SECONDS:
        note = None
    whole = xxhash.xxh3_128()
    for role, file in sorted(files.items()):
        with file.open("rb") as stream:
            if note:  # A memory map moves the ctime only when it writes to a page that is clean.
                with suppress(OSError):  # Read-only file systems refuse.
                    os.fsync(stream)
            stream.seek(skip)
            whole.update(os.fsencode(role) + hashlib.file_digest(stream, xxhash.xxh3_128).digest())
    _write(note, whole.hexdigest())
    return whole.hexdigest()


def remember(files: Listing, digest: str) -> None:
    """Of files that the caller has just written."""
    _write(_note(files, 0)[0], digest)


def _note(files: Listing, skip: int) -> tuple[Path | None, float]:
    """Where their digest is remembered, and when they last changed.

    Any write changes a file's ctime, which no program can set back. So a changed file has another note.
    """
    found = {role: file.stat() for role, file in sorted(files.items())}
    if sum(each.st_size for each in found.values()) < REMEMBERED_BYTES:
        return None, 0
    stamps = [(role, x.st_ino, x.st_size, x.st_mtime_ns, x.st_ctime_ns) for role, x in found.items()]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111
    name = xxhash.xxh3_128_hexdigest(ascii((stamps, skip)).encode())
    return cache / "wsisr" / "digests" / name, max(each.st_ctime for each in found.values())


def _write(note: Path | None, digest: str) -> None:
    if note:
        with suppress(OSError):  # A home folder may be read-only.
            note.parent.mkdir(parents=True, exist_ok=True)
            note.write_text(digest)
