"""Every error that wsisr raises on purpose. Each message is one line that names the cause."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from wsisr.geometry import Region


class WsisrError(Exception):
    """Base class."""


class UsageError(WsisrError):
    """The options are wrong whatever the files hold."""


class SlideError(WsisrError):
    """An input cannot be read, or is of a kind that is not supported."""

    path: Path | None = None
    """The input, where one of its readers raised this."""


class CorruptTileError(SlideError):
    """The pixels of `region` cannot be decoded. The rest of the slide can still be read."""

    def __init__(self, message: str, region: Region) -> None:
        super().__init__(message, region)
        self.region = region

    def __str__(self) -> str:
        return str(self.args[0])


class ModelError(WsisrError):
    """A checkpoint or recipe cannot be used."""


class DeviceError(WsisrError):
    """A GPU failed. The process cannot use it again."""


class OutputError(WsisrError):
    """An output cannot be written or read back."""


class NewerFormatError(OutputError):
    """A later release wrote it."""


class DataError(WsisrError):
    """A folder cannot be trained or scored on."""


@contextmanager
def naming(path: Path, kind: type[WsisrError]) -> Iterator[None]:
    """Turns the operating system's refusals, such as a full disk, into an error about `path`."""
    try:
        yield
    except OSError as error:
        raise kind(f"{path}: {error.strerror or error}") from error
