"""Options that several commands share."""

from typing import Any

import click

from wsisr import omezarr
from wsisr.options import local_path
from wsisr.records import SCALES
from wsisr.upscaled.options import PixelOptions
from wsisr.writing.options import WriteOptions


class LocalPath(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return local_path(value)


PATH = LocalPath()
SCALE = click.Choice(SCALES)


class Numbers(click.ParamType[tuple[int, ...]]):
    """Whole numbers in the pattern of `name`, such as X,Y or I/N."""

    def __init__(self, name: str) -> None:
        self.name = name

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> tuple[int, ...]:
        separator = self.name[1]
        parts = str(value).split(separator)
        if len(parts) != len(self.name.split(separator)) or not all(
            part.strip().isdecimal() for part in parts
        ):
            self.fail(f"{value!r} is not {self.name} in whole numbers from 0", param, ctx)
        return tuple(map(int, parts))


device = click.option("--device", default=PixelOptions.device, help="auto, cpu, cuda or cuda:N.")
threads = click.option("--threads", type=int, help="CPU threads.  [default: the CPUs allotted to this job]")
scratch = click.option(
    "--scratch",
    type=PATH,
    help="A folder on a fast disk for the temporary store.  [default: beside the output]",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print results as JSON, one object a line.")
scan = click.option(
    "--scan", type=click.IntRange(min=1), help="Which scan of a file that holds several, from 1."
)
plane = click.option(
    "--plane", type=click.IntRange(min=1), help="Which focal plane, from 1.  [default: the sharpest]"
)
patches = click.option(
    "--patches", type=int, help="STAR-RL's patch budget per tile.  [default: every position]"
)
threshold = click.option(
    "--threshold",
    default=PixelOptions.threshold,
    help="Work goes on while tpM's probability is at least this; 0 turns tpM off.",
)
quiet = click.option("-q", "--quiet", is_flag=True, help="Print only errors, warnings and --json.")
mpp = click.option("--mpp", type=float, help="The input's µm per pixel, in place of the file's.")
overwrite = click.option("--overwrite", is_flag=True, help="Replace an existing output.")
zarr_version = click.option(
    "--zarr-version",
    type=click.Choice(omezarr.VERSIONS),
    default=WriteOptions.zarr_version,
    help="Of OME-Zarr.",
)
