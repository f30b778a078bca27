"""Turns the paths that a user gave into slides, each once, and says what it passes over.

This runs in the parent process, which no file may crash or hang: only headers are read, in pure Python.
"""

import json
import math
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from wsisr import omezarr
from wsisr.batch.labels import Candidate, Look, cuts, side_pictures, stem_of
from wsisr.records import PARTIAL_SUFFIX
from wsisr.slides import kinds
from wsisr.slides.failures import slide_error
from wsisr.slides.kinds import FileKind
from wsisr.slides.readers.scans import LARGEST_LABEL
from wsisr.slides.sets import Sets
from wsisr.writing.finished import is_store, written_by_wsisr

NO_IMAGE = "not an image"
LIST = "a list of slides, not a slide; give - as the input, and its paths on standard input"

_OUTPUT = "an output of wsisr"
_UNFINISHED = "unfinished work of wsisr"
_LIST_ENDINGS = ("", ".txt", ".csv", ".tsv", ".lst", ".list")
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
    look: Look | None = None
    named: bool = False
    """Whether it was given itself."""


class _Verdict(NamedTuple):
    passed_over: str | None = None
    error: str | None = None
    look: Look | None = None


def discover(paths: Sequence[Path], *, look_beside: bool = False) -> list[Found]:
    """In the order given, and by name within a folder.

    With `look_beside`, slides that were not given tell labels too, since `xargs` can part the two.
    """
    search = _Search()
    kept: dict[tuple[str, str], Found] = {}
    for found in (found for path in paths for found in search.given(path)):
        key = os.path.realpath(found.path.parent), found.path.name
        first = kept.setdefault(key, found)
        if found.named and not first.named:  # Some of what is passed over in a folder runs if it is named.
            kept[key] = replace(found, relative=first.relative)
    images = [(found, found.path.absolute(), found.look) for found in kept.values() if found.look]
    given = [path.parents[len(found.relative.parts) - 1] for found, path, _ in images]
    root = os.path.commonpath(given or [Path()])
    candidates = [
        Candidate(found.path, path.relative_to(root), look, found.named) for found, path, look in images
    ]
    if look_beside:
        named = [each.path for each in candidates if each.named]
        candidates += search.neighbours(named, {found.path for found in kept.values()})
    reasons = side_pictures(candidates)
    return [replace(each, passed_over=reasons.get(each.path, each.passed_over)) for each in kept.values()]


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
            yield Found(path, Path(path.name), *self._judge(path, named=True), named=True)

    def neighbours(self, named: Sequence[Path], known: set[Path]) -> Iterator[Candidate]:
        """The other slides beside some files. Only those that the files are named after are opened."""
        stems = {stem for path in named for stem in cuts(path)}
        for folder in {path.parent for path in named}:
            with suppress(OSError):
                for entry in set(folder.iterdir()) - known:
                    if entry.suffix.lower() in kinds.SCANNERS_ENDINGS:
                        yield Candidate(entry, Path(entry.name), Look.DOUBTFUL, named=True)
                    elif stem_of(entry) in stems and (look := self._judge(entry, named=False).look):
                        yield Candidate(entry, Path(entry.name), look, named=True)

    def _walk(self, folder: Path, below: Path) -> Iterator[Found]:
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
        yield from (Found(path, below / path.name, *verdict) for path, verdict in verdicts.items())
        # Real folders first, so that a link to one does not give its slides their names.
        for entry in sorted(folders, key=Path.is_symlink):
            yield from self._walk(entry, below / entry.name)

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
        if kind is not FileKind.OTHER:
            return _Verdict(look=_look(path, kind))
        if not path.is_file():
            return _Verdict("not a regular file")
        return _Verdict(LIST if named and _lists_slides(path) else NO_IMAGE)


def _is_plain_folder(path: Path) -> bool:
    return kinds.identify(path) is FileKind.FOLDER and not written_by_wsisr(path)


def _look(path: Path, kind: FileKind) -> Look:
    ending = path.suffix.lower()
    if kind in (FileKind.PICTURE, FileKind.UNREADABLE) and ending not in kinds.SCAN_ENDINGS:
        return Look.PICTURE
    with suppress(Exception):  # A damaged one fails when it is run.
        if kind is FileKind.TIFF:
            return _look_of_tiff(path)
        if kind is FileKind.ZARR:
            return Look.SCAN if _area_of_zarr(path) > LARGEST_LABEL else Look.SMALL_SCAN
        if kind is FileKind.DICOM:  # Its own header has told labels from scans already.
            from wsisr.slides.readers.dicom_series import read_instance

            read_instance(path)
            return Look.SCAN
        if kind is FileKind.VENDOR and path.stat().st_size:
            return Look.SCAN
        # A slide that has no reader still has its labels beside it.
        if kind is FileKind.PICTURE or "not supported" in kinds.why_unreadable(path):
            return Look.SMALL_SCAN
    return Look.DOUBTFUL


def _look_of_tiff(path: Path) -> Look:
    from tifffile import TiffFile

    from wsisr.slides.readers.tiff_scans import check_complete

    with TiffFile(path) as tiff:
        check_complete(tiff)
        page = tiff.pages.first
        if page.dataoffsets[-1] + page.databytecounts[-1] > tiff.filehandle.size:
            return Look.DOUBTFUL
        if page.imagewidth * page.imagelength > LARGEST_LABEL:
            return Look.SCAN
        is_plain = not page.is_tiled and not page.is_ome and path.suffix.lower() in kinds.TIFF_ENDINGS
    return Look.SMALL_TIFF if is_plain else Look.SMALL_SCAN


def _area_of_zarr(path: Path) -> int:
    """In the bioformats2raw layout, of the first image."""
    group = path if "multiscales" in omezarr.group_attributes(path) else path / "0"
    full = group / omezarr.group_attributes(group)["multiscales"][0]["datasets"][0]["path"]
    metadata = next(file for name in omezarr.METADATA if (file := full / name).is_file())
    return math.prod(sorted(json.loads(metadata.read_bytes())["shape"])[-2:])


def _lists_slides(path: Path) -> bool:
    if path.suffix.lower() not in _LIST_ENDINGS:
        return False
    words = re.split(r"[\r\n\t,;\"]", os.fsdecode(kinds.head(path, 4096).replace(b"\0", b"")))
    endings = (*kinds.SCAN_ENDINGS, *kinds.PICTURE_ENDINGS, ".zarr")
    return any(word.strip().lower().endswith(endings) for word in words)
