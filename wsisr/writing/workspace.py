"""The folder beside an output that holds unfinished work, and that one process owns at a time."""

from __future__ import annotations

import fcntl
import hashlib
import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from wsisr.records import PARTIAL_SUFFIX

LOCK = "lock"
LONGEST_NAME = 255
POLL_SECONDS = 0.2


def workspace_of(output: Path) -> Path:
    name = f".{output.name}{PARTIAL_SUFFIX}"
    if len(os.fsencode(name)) > LONGEST_NAME:
        name = f".{hashlib.sha256(os.fsencode(name)).hexdigest()}{PARTIAL_SUFFIX}"
    return output.with_name(name)


@contextmanager
def workspace(output: Path, waiting: Callable[[], None] = lambda: None) -> Iterator[Path]:
    """Waits for any other process that is writing `output`. The folder is removed if it is left empty."""
    folder = workspace_of(output)
    while True:
        folder.mkdir(parents=True, exist_ok=True)
        # The owner deletes the lock file as it leaves, so a lock counts only while its file is still there.
        with suppress(FileNotFoundError), (folder / LOCK).open("ab") as lock:
            while not _locked(lock.fileno()):
                waiting()
                time.sleep(POLL_SECONDS)
            if os.path.samestat(os.fstat(lock.fileno()), (folder / LOCK).stat()):
                held = os.dup(lock.fileno())
                break
    try:
        yield folder
    finally:
        (folder / LOCK).unlink(missing_ok=True)
        os.close(held)
        with suppress(OSError):
            folder.rmdir()


def _locked(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def clear(folder: Path) -> None:
    """Deletes a workspace's contents."""
    for entry in folder.iterdir():
        if entry.name != LOCK:
            remove(entry)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def sync(path: Path) -> None:
    """Makes a file's contents, or a folder's names, outlast a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
