"""The folder beside an output that holds unfinished work, and that one process owns at a time."""

import errno
import fcntl
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from wsisr.errors import OutputError, naming
from wsisr.records import PARTIAL_SUFFIX

LOCK = "lock"
LONGEST_NAME = 255
POLL_SECONDS = 0.2
NO_LOCKS = "this file system has no locks, so do not give one output to two commands at once"

_NOT_OFFERED = {
    errno.ENOSYS,
    errno.ENOLCK,
    errno.EPERM,
    errno.EACCES,
    errno.EOPNOTSUPP,
    errno.EINVAL,
    errno.EBADF,
    524,
}
"""How shared file systems refuse to sync a folder. The last is the kernel's own ENOTSUPP."""


def workspace_of(output: Path) -> Path:
    name = f".{output.name}{PARTIAL_SUFFIX}"
    if len(os.fsencode(name)) > LONGEST_NAME:
        name = _hashed(name)
    return output.with_name(name)


def _hashed(name: str | Path) -> str:
    return f".{hashlib.sha256(os.fsencode(name)).hexdigest()}{PARTIAL_SUFFIX}"


@contextmanager
def workspace(output: Path, waiting: Callable[[], None] = lambda: None) -> Iterator[Path]:
    """Waits for any other process that is writing `output`. The folder is removed if it is left empty."""
    from filelock import FileLock, Timeout

    folder = workspace_of(output)
    lock = FileLock(folder / LOCK, fallback_to_soft=False)
    has_locks = _has_locks(folder.parent)
    while not lock.is_locked:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            if not has_locks:
                (folder / LOCK).unlink(missing_ok=True)
                break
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


def _has_locks(folder: Path) -> bool:
    """Tried on a file that no one else can hold, since EACCES means both "held" and "never"."""
    with suppress(FileExistsError):  # If it is a file, the next line says so more clearly.
        folder.mkdir(parents=True)
    with tempfile.TemporaryFile(prefix=".", suffix=PARTIAL_SUFFIX, dir=folder) as file, suppress(OSError):
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False


def is_locked(folder: Path) -> bool:
    """Whether the owner of a workspace could lock it."""
    return (folder / LOCK).exists()


@contextmanager
def scratch_of(folder: Path, within: Path | None) -> Iterator[Path]:
    """An empty, private folder for a workspace's owner. A rerun gets the same, and so clears it."""
    scratch = (within or folder) / _hashed(folder.resolve())
    with naming(scratch.parent, OutputError):
        remove(scratch)
        scratch.mkdir(0o700, parents=True)
    try:
        yield scratch
    finally:
        remove(scratch)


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
    except OSError as error:
        if error.errno not in _NOT_OFFERED or not path.is_dir():
            raise
    finally:
        os.close(descriptor)
