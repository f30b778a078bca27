"""Turns the paths that a user gave into slides, each once, and says what it passes over.

This runs in the parent process, which no file may crash or hang: only headers are read, in pure Python.
"""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from wsisr.records import PARTIAL_SUFFIX
from wsisr.slides import kinds
from wsisr.slides.failures import slide_error
from wsisr.slides.kinds import FileKind
from wsisr.slides.sets import Sets
from wsisr.writing.finished import is_store, written_by_wsisr

_OUTPUT = "an output of wsisr"
_UNFINISHED = "unfinished work of wsisr"
_LARGEST_PICTURE = 25_000_000
"""An untiled TIFF with more pixels is taken for a scan."""
_ASIDE_NAME = re.compile(r"label|macro|thumb|overview|preview|barcode", re.IGNORECASE)
_SYSTEM_FOLDER = re.compile(r"\..*|@eaDir|[#~]snapshot|#recycle|\$RECYCLE\.BIN|__MACOSX", re.IGNORECASE)


@dataclass(frozen=True)
class Found:
    path: Path
    """For a set of files, the same whichever of them was given."""
    relative: Path
    """Below the folder that was given; just the name for a path that was given itself."""
    passed_over: str | None = None
    """Why it is not a slide to run."""
    error: str | None = None
    """One line that names the path and why it cannot be looked at."""


@dataclass(frozen=True)
class _Verdict:
    passed_over: str | None = None
    error: str | None = None
    picture: bool = False
    small_tiff: bool = False
    scan: bool = False
    """Whether it is a scanner's slide, beside which pictures may be labels."""


def discover(paths: Iterable[Path]) -> Iterator[Found]:
    """In the order given, and by name within a folder. `paths` is consumed only as results are."""
    search = _Search()
    yielded: dict[tuple[str, str], Found] = {}
    for path in paths:
        for found in search.given(path):
            key = os.path.realpath(found.path.parent), found.path.name
            # What was passed over in its folder still runs if it is also named.
            if key not in yielded or (yielded[key].passed_over and not found.passed_over):
                yielded[key] = found
                yield found


class _Search:
    def __init__(self) -> None:
        self._sets = Sets()
        self._walked: set[tuple[int, int]] = set()

    def given(self, path: Path) -> Iterator[Found]:
        try:
            path.stat()
            if any(part.endswith(PARTIAL_SUFFIX) for part in path.absolute().parts):
                yield Found(path, Path(path.name), passed_over=_UNFINISHED)
                return
            path = self._sets.enclosing(path) or self._sets.main_file(path)
            is_folder = _is_plain_folder(path)
        except (OSError, ValueError) as error:
            yield Found(path, Path(path.name), error=str(slide_error(path, error)))
            return
        if is_folder:
            yield from self._walk(path, Path())
        else:
            verdict = self._judge(path, named=True)
            yield Found(path, Path(path.name), verdict.passed_over, verdict.error)

    def _walk(self, folder: Path, below: Path, under_scans: bool = False) -> Iterator[Found]:
        try:
            status = folder.stat()
            if (status.st_dev, status.st_ino) in self._walked:  # A link back, or a folder given twice.
                return
            self._walked.add((status.st_dev, status.st_ino))
            entries = sorted(folder.iterdir())
        except OSError as error:
            yield Found(
                folder, below if below.name else Path(folder.name), error=str(slide_error(folder, error))
            )
            return
        verdicts: dict[Path, _Verdict] = {}
        folders = []
        for entry in entries:
            with suppress(OSError):  # Judging it meets the same error, and reports it.
                if entry.name.endswith(PARTIAL_SUFFIX):
                    verdicts[entry] = _Verdict(_UNFINISHED)
                    continue
                if _is_plain_folder(entry) and not kinds.mirax_file(entry):
                    if _SYSTEM_FOLDER.fullmatch(entry.name):
                        verdicts[entry] = _Verdict("a hidden or system folder; it is searched if it is named")
                    else:
                        folders.append(entry)
                    continue
            verdicts.update(self._judge_entry(entry))
        holds_scans = any(verdict.scan for verdict in verdicts.values())
        for path, verdict in verdicts.items():
            reason = verdict.passed_over
            named_so = (holds_scans or under_scans) and _ASIDE_NAME.search(str(below / path.name))
            if (verdict.picture and holds_scans) or (named_so and (verdict.picture or verdict.small_tiff)):
                reason = "a plain picture beside slides, so perhaps a label; it runs if it is named"
            yield Found(path, below / path.name, reason, verdict.error)
        # Real folders first, so that a link to one does not give its slides their names.
        for entry in sorted(folders, key=Path.is_symlink):
            yield from self._walk(entry, below / entry.name, holds_scans or under_scans)

    def _judge_entry(self, entry: Path) -> dict[Path, _Verdict]:
        with suppress(OSError):
            if self._sets.index_of(entry):
                return {entry: _Verdict("part of a Hamamatsu set")}
            if aside := self._sets.aside(entry):
                return {entry: _Verdict(aside)}
            entry = kinds.mirax_file(entry) or self._sets.main_file(entry)
        return {entry: self._judge(entry, named=False)}

    def _judge(self, path: Path, *, named: bool) -> _Verdict:
        try:
            kind = kinds.identify(path)
            if path.name.startswith("._") and kind in (FileKind.OTHER, FileKind.UNREADABLE, FileKind.VENDOR):
                return _Verdict("macOS metadata (AppleDouble)")
            if kind is FileKind.DICOM and (aside := self._sets.aside(path)):
                return _Verdict(aside)
        except OSError as error:
            return _Verdict(error=str(slide_error(path, error)))
        if written_by_wsisr(path):
            if not is_store(path):
                return _Verdict(_OUTPUT)
            return _Verdict(None if named else "a store that wsisr kept; it runs if it is named")
        if kind is FileKind.OTHER:
            return _Verdict("not an image" if path.is_file() else "not a regular file")
        if kind is FileKind.TIFF:
            return _judge_tiff(path)
        picture = (
            kind in (FileKind.PICTURE, FileKind.UNREADABLE) and path.suffix.lower() not in kinds.SCAN_ENDINGS
        )
        return _Verdict(picture=picture, scan=not picture)


def _is_plain_folder(path: Path) -> bool:
    return kinds.identify(path) is FileKind.FOLDER and not written_by_wsisr(path)


def _judge_tiff(path: Path) -> _Verdict:
    from tifffile import TiffFile

    with suppress(Exception), TiffFile(path) as tiff:  # A damaged one fails, with its cause, when it is run.
        page = tiff.pages.first
        plain = not (page.is_tiled or page.is_ome) and path.suffix.lower() in kinds.TIFF_ENDINGS
        small = plain and page.imagewidth * page.imagelength <= _LARGEST_PICTURE
        return _Verdict(small_tiff=small, scan=not small)
    return _Verdict(scan=True)
