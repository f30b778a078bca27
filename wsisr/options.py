"""How options are checked: once, as they come in."""

import os
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

from wsisr.errors import UsageError


@dataclass(frozen=True)
class Options:
    """The fields of each kind are named as the command line's options are. None means not given."""

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> Self:
        """From a function's arguments, of which it takes its own."""
        return cls(**{field.name: arguments[field.name] for field in fields(cls) if field.name in arguments})

    def _convert(self, convert: Callable[[Any], object], kind: str, *names: str) -> None:
        """Numbers may come from numpy or pandas, but they end up in JSON and XML."""
        optional = {field.name for field in fields(self) if field.default is None}
        for name in names:
            if (value := getattr(self, name)) is not None or name not in optional:
                object.__setattr__(self, name, converted(name, value, convert, kind))

    def _limit(self, name: str, least: float, most: float) -> None:
        if (value := getattr(self, name)) is not None and not least <= value <= most:
            raise UsageError(
                f"--{name.replace('_', '-')} must be between {least:g} and {most:g}, not {value}"
            )


def converted(name: str, value: object, convert: Callable[[Any], Any], kind: str) -> Any:
    try:
        return convert(value)
    except (TypeError, ValueError, OverflowError) as error:
        raise UsageError(f"{name} must be {kind}, not {value!r}") from error


def check_choice(name: str, value: object, allowed: Collection[object]) -> None:
    if value not in list(allowed):
        raise UsageError(f"{name} must be one of {', '.join(map(str, allowed))}, not {value!r}")


def local_path(given: str | os.PathLike[str]) -> Path:
    """Refuses what `Path` would quietly take for some other place."""
    text = os.fspath(given)
    if not text.strip():
        raise UsageError("a path is an empty string, or only spaces")
    if text == "-":
        raise UsageError("- is no path here: only the inputs of upscale can come from a standard stream")
    if re.match(r"[a-z][a-z\d+.-]+:/", text, re.IGNORECASE):
        raise UsageError(f"{text} is a URL, but wsisr reads and writes only mounted file systems")
    return Path(text)


def whole(value: Any) -> int:
    if int(value) != value:
        raise ValueError
    return int(value)
