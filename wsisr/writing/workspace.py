"""The folder beside an output that holds unfinished work, and that one process owns at a time."""

import hashlib
import os
import shutil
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
    from filelock import FileLock, Timeout

    folder = workspace_of(output)
    lock = FileLock(folder / LOCK, fallback_to_soft=False)
    while not lock.is_locked:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            lock.acquire(timeout=POLL_SECONDS)
        except Timeout:
            waiting()
        except FileNotFoundError, FileExistsError:
            if not folder.parent.is_dir() or folder.is_file() or folder.is_symlink():
                raise
            # The last owner removed the folder just as it was being entered.
    try:
        yield folder
    finally:
        # Before the lock is released, so that whoever comes next locks a file of their own.
        (folder / LOCK).unlink(missing_ok=True)
        lock.release()
        with suppress(OSError):
            folder.rmdir()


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
