"""One slide's job: the plain values that cross between processes."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wsisr.batch.naming import check_store
from wsisr.errors import UsageError
from wsisr.options import converted, local_path
from wsisr.upscaled.options import PixelOptions
from wsisr.writing.options import WriteOptions


@dataclass(frozen=True)
class JobOptions:
    pixels: PixelOptions
    writing: WriteOptions
    store: Path | None = None
    """Where the source's own pixels are kept as well."""

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> JobOptions:
        """From the arguments of a function of the API."""
        pixels, writing, store = (
            PixelOptions.among(arguments),
            WriteOptions.among(arguments),
            arguments.get("store"),
        )
        if store is None:
            return cls(pixels, writing)
        if pixels.fill_corrupt:
            raise UsageError("a kept store stands for its source, so it cannot be made with --fill-corrupt")
        return cls(pixels, writing, check_store(converted("store", store, local_path, "a path")))


@dataclass(frozen=True)
class Job:
    input: Path
    output: Path
    options: JobOptions
    folder: Path | None = None
    """In which wsisr named the output. Then the source may have one there already, under another name."""
    only_tile: bool = False
    """Whether the output is a store of the source's own pixels."""
