"""The command line. Each command imports what it needs when it runs, so that `--help` is instant."""

import click

from wsisr.cli.commands import Commands
from wsisr.cli.evaluate import evaluate
from wsisr.cli.explain import explain
from wsisr.cli.info import info
from wsisr.cli.models import models
from wsisr.cli.report import report
from wsisr.cli.tile import tile
from wsisr.cli.train import train
from wsisr.cli.upscale import upscale
from wsisr.version import __version__


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(__version__, prog_name="wsisr")
def main() -> None:
    """Raise the resolution of whole-slide pathology images. For research use only."""


for command in (upscale, train, evaluate, explain, report, tile, info, models):
    main.add_command(command)
