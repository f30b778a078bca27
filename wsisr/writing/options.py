"""The options that decide how a slide is written."""

from dataclasses import dataclass
from pathlib import Path

from wsisr import omezarr
from wsisr.options import Options, check_choice, local_path, whole
from wsisr.resources import check_threads

COMPRESSIONS = ("auto", "jpeg", "jpeg-rgb", "deflate")
USUAL_QUALITY = 90
"""Of a JPEG compression that is named without one."""
BLOCKS = (512, 1024, 2048, 4096)


@dataclass(frozen=True)
class WriteOptions(Options):
    compression: str = "auto"
    quality: int | None = None
    subifds_only: bool = False
    zarr_version: str = "0.5"
    overwrite: bool = False
    update: bool = False
    dry_run: bool = False
    threads: int | None = None
    scratch: Path | None = None
    """The folder for the temporary store, if that is not to lie beside the output."""
    block: int = 2048
    """The side of the unit of work, in output pixels."""

    @property
    def follows_source(self) -> bool:
        """Whether the coding is left for wsisr to choose."""
        return self.compression == "auto" and self.quality is None

    def __post_init__(self) -> None:
        self._convert(whole, "a whole number", "quality", "threads", "block")
        self._convert(str, "text", "zarr_version")
        self._convert(local_path, "a path", "scratch")
        check_choice("compression", self.compression, COMPRESSIONS)
        check_choice("zarr_version", self.zarr_version, omezarr.VERSIONS)
        check_choice("block", self.block, BLOCKS)
        check_threads(self.threads)
        self._limit("quality", 1, 100)
