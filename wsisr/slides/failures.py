"""Turns whatever goes wrong in a reader or a library into one line that names the file."""

import os
from pathlib import Path

from wsisr.errors import CorruptTileError, SlideError
from wsisr.geometry import Region


class Refusal(Exception):
    """A cause in the user's words, raised where the file's name is not at hand."""


def slide_error(path: Path, error: Exception) -> SlideError:
    explained = isinstance(error, Refusal) or (isinstance(error, OSError) and error.strerror)
    failure = SlideError(_line(path, _cause(error) if explained else f"cannot be read: {_cause(error)}"))
    failure.path = path
    return failure


def corrupt_tile(path: Path, tile: Region, error: Exception) -> CorruptTileError:
    text = f"corrupt tile at x={tile.x}, y={tile.y} ({tile.size} pixels): {_cause(error)}"
    failure = CorruptTileError(_line(path, text), tile)
    failure.path = path
    return failure


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return error.strerror.lower()
    if isinstance(error, LookupError | TypeError | AttributeError | ArithmeticError | AssertionError):
        return f"damaged header ({type(error).__name__}: {error})"
    return " ".join(str(error).split()) or type(error).__name__


def _line(path: Path, text: str) -> str:
    """Escapes line breaks, terminal controls and the bytes of a name that is not UTF-8."""
    line = f"{os.fsencode(path).decode(errors='backslashreplace')}: {text}"
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)
