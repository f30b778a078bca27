"""Writes the files of `explain` and `report`: whole or not at all, and never over what they describe."""

import io
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from PIL import Image

from wsisr.errors import OutputError, UsageError, naming
from wsisr.options import local_path
from wsisr.records import Pixels
from wsisr.writing.workspace import clear, sync, workspace


class Target:
    """A file to write. It is checked at once, so that a refusal comes before any work."""

    def __init__(
        self, path: str | Path, endings: tuple[str, ...], inputs: Iterable[str | Path], overwrite: bool
    ) -> None:
        self.path, self._overwrite = local_path(path), overwrite
        if self.path.suffix.lower() not in endings:
            raise UsageError(f"{path} must end in {' or '.join(endings)}")
        with naming(self.path, OutputError):
            real = Path(os.path.realpath(path))
            for kept in filter(os.path.exists, inputs):
                if any(place.exists() and place.samefile(kept) for place in (real, *real.parents)):
                    raise OutputError(f"{path} would change the input {kept}; write it elsewhere")
            self._check_free()

    def write(self, data: bytes) -> None:
        with naming(self.path, OutputError), workspace(self.path) as folder:
            try:
                draft = folder / "draft"
                draft.write_bytes(data)
                sync(draft)
                self._check_free()
                draft.replace(self.path)
            finally:
                clear(folder)

    def _check_free(self) -> None:
        if self.path.is_dir():
            raise OutputError(f"{self.path} is a folder")
        if os.path.lexists(self.path) and not self._overwrite:
            raise OutputError(f"{self.path} exists; --overwrite replaces it")


def encoded(pixels: Pixels, kind: str = "png", **options: Any) -> bytes:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, kind, **options)
    return file.getvalue()
