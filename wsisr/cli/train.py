"""`wsisr train`."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import click

import wsisr
from wsisr.cli import options, terminal

if TYPE_CHECKING:
    from wsisr.training.progress import Progress


@click.command()
@click.option(
    "--data", type=options.PATH, required=True, help="Images or slides, or scans in 5x/, 10x/, 40x/."
)
@click.option("-o", "--output", type=options.PATH, help="The checkpoint.  [default: named after the folder]")
@click.option("--model", help="The shipped model to fine-tune.  [default: star-rl]")
@click.option(
    "--config", type=options.PATH, help="A TOML recipe. Without --from, training starts from nothing."
)
@click.option("--val", type=options.PATH, help="Validation data.  [default: 15% of the slides or cores]")
@click.option("--from", "start", help="The model or checkpoint to fine-tune.")
@click.option("--minutes", type=float, help="The time budget.  [default: 30, or the steps of --config]")
@click.option("--seed", type=click.IntRange(0, 2**32), help="Seeds the split, the sampling and new weights.")
@options.device
@options.threads
def train(**arguments: Any) -> None:
    """Train a model on your own images or scans."""
    with terminal.progress_bar() as bar:
        task = bar.add_task("Training", total=1, note="reading the data")
        shown: float | None = None

        def report(progress: Progress) -> None:
            nonlocal shown
            bar.update(task, completed=progress.share, note=f"step {progress.step}")
            if progress.gain is not None and progress.gain != shown:
                shown = progress.gain
                terminal.say(
                    f"{progress.share:4.0%}  step {progress.step}: {shown:+.3f} dB over bicubic, "
                    f"{shown - progress.linear:+.3f} dB over linear"
                )

        trained = wsisr.train(**arguments, notify=terminal.say, report=report)
    baselines = {"linear": trained.linear} | ({"the start": trained.start} if trained.start else {})
    rows = [
        (name, f"{gain:+.2f}", *(f"{gain - each[name]:+.2f}" for each in baselines.values()))
        for name, gain in trained.gains.items()
    ]
    terminal.table([("held out", "dB over bicubic", *(f"dB over {name}" for name in baselines)), *rows])
    terminal.result(trained.verdict)
    terminal.result(f"{trained.output}: {trained.steps} steps in {trained.seconds / 60:.1f} minutes")
    sys.exit(1 if trained.unreadable else 0)
