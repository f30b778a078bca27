"""Finds the one path that stands for a slide made of many files. No native decoder runs here."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from wsisr import omezarr
from wsisr.slides import kinds
from wsisr.slides.kinds import FileKind

_FOLDERS = 64


class Sets:
    """Remembers recent folders, because every file of a set asks about the same one."""

    def __init__(self) -> None:
        self._series: Callable[[Path], dict[str, Path]] = lru_cache(_FOLDERS)(_dicom_series)
        self._indexes: Callable[[Path], dict[str, Path]] = lru_cache(_FOLDERS)(_hamamatsu_indexes)

    def enclosing(self, path: Path) -> Path | None:
        """The Zarr root, or the MIRAX file, of a folder or of anything in it."""
        absolute = Path(os.path.normpath(path.absolute()))
        found = kinds.mirax_file(absolute) or kinds.mirax_file(absolute.parent)
        for folder in (absolute, *absolute.parents):
            if omezarr.is_node(folder):
                found = folder
        if found is None or path.is_absolute():
            return found
        relative = Path(os.path.relpath(found))
        return relative if relative.name == found.name else found

    def main_file(self, path: Path) -> Path:
        """The largest level of a DICOM series, the index of a VMS set, or else `path` itself."""
        index = self.index_of(path)
        if index and index.suffix.lower() != ".ndpis":  # Each file of that kind of set is a slide too.
            return index
        with suppress(Exception):  # A damaged file stands for itself, and fails when it is run.
            if kinds.identify(path) is FileKind.DICOM:
                from wsisr.slides.readers.dicom_series import read_instance

                return self._series(path.parent).get(read_instance(path).series, path)
        return path

    def index_of(self, path: Path) -> Path | None:
        """The Hamamatsu index that lists `path`."""
        return self._indexes(path.parent).get(path.name)

    def aside(self, path: Path) -> str | None:
        """What a DICOM file is, if it is not a scan."""
        with suppress(Exception):
            if kinds.identify(path) is FileKind.DICOM:
                from wsisr.slides.readers.dicom_series import read_instance

                instance = read_instance(path)
                if instance.aside and self._series(path.parent).get(instance.series) != path:
                    return f"a {instance.aside}"
        return None


def _dicom_series(folder: Path) -> dict[str, Path]:
    from wsisr.slides.readers.dicom_series import read_folder

    return {uid: instances[0].path for uid, instances in read_folder(folder).items()}


def _hamamatsu_indexes(folder: Path) -> dict[str, Path]:
    listed: dict[str, Path] = {}
    with suppress(OSError):
        for index in sorted(folder.iterdir()):
            if index.suffix.lower() in kinds.INDEX_ENDINGS:
                listed |= {file.name: index for file in kinds.companions(index) if file != index}
    return listed
