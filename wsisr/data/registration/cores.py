"""Recognises a folder of real scans at several magnifications: `5x/core1.tif`, `40x/core1.svs` and so on."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from wsisr.errors import DataError
from wsisr.slides import kinds
from wsisr.slides.failures import slide_error
from wsisr.slides.kinds import FileKind
from wsisr.slides.sets import Sets

_MAGNIFICATION = re.compile(r"(?:[x×](\d+(?:[.,]\d+)?)|(\d+(?:[.,]\d+)?) ?[x×])", re.IGNORECASE)


class ScanFile(NamedTuple):
    magnification: float
    """As its folder claims."""
    path: Path


@dataclass(frozen=True)
class Core:
    """One piece of tissue."""

    name: str
    scans: tuple[ScanFile, ...]
    """Coarsest first. There may be just one."""


def find_cores(folder: Path) -> list[Core] | None:
    """By name, or None unless `folder` holds two or more folders named after magnifications."""
    cores: dict[str, list[tuple[str, ScanFile]]] = {}
    try:
        levels = [
            (power, path) for path in folder.iterdir() if (power := _power(path.name)) and path.is_dir()
        ]
        if len(levels) < 2:
            return None
        for power, level in sorted(levels):
            for key, (name, path) in named_slides(level, power).items():
                cores.setdefault(key, []).append((name, ScanFile(power, path)))
    except OSError as error:
        raise slide_error(Path(error.filename or folder), error) from error
    return [Core(found[0][0], tuple(scan for _, scan in found)) for _, found in sorted(cores.items())]


def _power(text: str) -> float | None:
    match = _MAGNIFICATION.fullmatch(text)
    return float((match[1] or match[2]).replace(",", ".")) if match else None


def named_slides(level: Path, power: float = 0) -> dict[str, tuple[str, Path]]:
    """Each slide and its core's name, under a key that ignores letter case."""
    named: dict[str, tuple[str, Path]] = {}
    found = {path: kinds.identify(path) for path in _slides(level, Sets())}
    # Pictures come last, because one that shares a slide's name is its thumbnail.
    for path in sorted(found, key=lambda path: found[path] is FileKind.PICTURE):
        # DICOM files are named by serial numbers, and their folder after the slide.
        by_folder = found[path] is FileKind.DICOM and path.parent != level
        name = _core_name((path.parent if by_folder else path.with_suffix("")).relative_to(level), power)
        key = unicodedata.normalize("NFC", name).casefold()
        first = named.setdefault(key, (name, path))[1]
        if first != path and (found[path] is FileKind.PICTURE) == (found[first] is FileKind.PICTURE):
            raise DataError(f"{first} and {path} both name the core {name}; rename or remove one")
    return named


def _core_name(relative: Path, power: float) -> str:
    """Without `.ome`, or the magnification that `core1_40x` repeats."""
    name = re.sub(r"\.ome$", "", relative.as_posix(), flags=re.IGNORECASE)
    match = re.fullmatch(r"(.+)[-_ ](.+)", name)
    return match[1] if match and _power(match[2]) == power else name


def _slides(folder: Path, sets: Sets) -> Iterator[Path]:
    for entry in sorted(folder.iterdir()):
        if entry.name.startswith(".") or kinds.mirax_file(entry):
            continue
        kind = kinds.identify(entry)
        if kind is FileKind.FOLDER:
            # A link to a folder above would never end.
            if not folder.resolve().is_relative_to(entry.resolve()):
                yield from _slides(entry, sets)
        elif kind is not FileKind.OTHER and not sets.aside(entry):
            yield sets.main_file(entry)
