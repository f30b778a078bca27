"""`wsisr eval`."""

from __future__ import annotations

import csv
import sys
from itertools import groupby, product
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import wsisr
from wsisr.cli import options, terminal
from wsisr.errors import OutputError, naming
from wsisr.models.registry import DEFAULT_MODEL
from wsisr.records import DEFAULT_PROTOCOL

if TYPE_CHECKING:
    from wsisr.evaluation.scoring import Score

PROTOCOLS = (
    "scanner, resaved, noisy, sharpened, bicubic, blur; blur-0.6 to blur-1.4, salt, pepper, gaussian-noise. "
    "Repeatable."
)


@click.command("eval")
@click.argument("inputs", nargs=-1, required=True, type=options.PATH, metavar="INPUT...")
@click.option(
    "--model", "models", multiple=True, default=[DEFAULT_MODEL], help="A model or checkpoint. Repeatable."
)
@click.option("--protocol", "protocols", multiple=True, default=[DEFAULT_PROTOCOL], help=PROTOCOLS)
@click.option(
    "--scale",
    "scales",
    multiple=True,
    type=options.SCALE,
    help="Repeatable.  [default: 2, or those of aligned pairs]",
)
@click.option("--true-blur", is_flag=True, help="As the papers score: tell the blur, and compress no output.")
@click.option("--metric", "metrics", multiple=True, help="Measure only this and PSNR. Repeatable.")
@click.option("--full", is_flag=True, help="Also score each RCNN in full mode, fed every intermediate scan.")
@click.option(
    "--tiles", type=click.IntRange(1, 4096), default=32, help="Crops of tissue sampled from a slide."
)
@click.option("--seed", type=click.IntRange(0, 2**32), default=0, help="Seeds the sampling.")
@click.option("--csv", "sheet", type=options.PATH, help="Write every image's scores here.")
@options.overwrite
@options.patches
@options.threshold
@options.device
@options.threads
@options.as_json
def evaluate(
    protocols: tuple[str, ...],
    scales: tuple[int, ...],
    sheet: Path | None,
    overwrite: bool,
    as_json: bool,
    **arguments: Any,
) -> None:
    """Score models on images, slides or real scans, beside bicubic, Lanczos and linear."""
    if sheet and sheet.suffix.lower() != ".csv":
        raise click.UsageError(f"--csv must end in .csv, not {terminal.plain(sheet.name)}")
    if sheet and sheet.exists() and not overwrite:
        raise OutputError(f"{sheet} exists; --overwrite replaces it")
    everything: list[Score] = []
    for scale, protocol in product(scales or [None], protocols):
        with terminal.progress_bar() as bar:
            task = bar.add_task(f"×{scale} {protocol}" if scale else protocol, total=None, note="")
            scores = wsisr.evaluate(
                protocol=protocol,
                scale=scale,
                notify=terminal.say,
                report=lambda done, total: bar.update(task, completed=done, total=total),  # noqa: B023
                **arguments,
            )
        everything += scores
        for _, alike in groupby(scores, lambda score: score.scale):
            (_print_json if as_json else _print_table)(list(alike))
    if sheet:
        with naming(sheet, OutputError):
            _write_csv(sheet, everything)
    sys.exit(1 if everything[0].unreadable else 0)


def _print_json(scores: list[Score]) -> None:
    for score in scores:
        head = {
            "method": score.method,
            "protocol": score.protocol,
            "scale": score.scale,
            "images": len(score.images),
            "simulated": score.simulated,
            "true_blur": score.true_blur,
        }
        tests = {"intervals": score.intervals, "p_bicubic": score.p_bicubic, "p_linear": score.p_linear}
        terminal.result_json(head | score.means | tests)


def _print_table(scores: list[Score]) -> None:
    first = scores[0]
    kind = f"Simulated degradation, protocol {first.protocol}" if first.simulated else "Real scans"
    way = "with no output compression" if first.true_blur else "as written with default options"
    rows = [[f"×{first.scale}, n = {len(first.images)}", *(score.method for score in scores)]]
    for metric in first.means:
        digits = 2 if metric in ("psnr", "gain", "snr", "nqm", "wsnr", "rmse") else 4
        label = "gain, dB" if metric == "gain" else metric
        rows.append([label, *(f"{score.means[metric]:.{digits}f}" for score in scores)])
    if len(first.images) > 1:
        rows.append(
            ["  95% interval", *("{:.2f} to {:.2f}".format(*s.intervals["gain"] or ()) for s in scores)]
        )
        for name, tests in (
            ("bicubic", [s.p_bicubic for s in scores]),
            ("linear", [s.p_linear for s in scores]),
        ):
            rows.append([f"  p against {name}", *(f"{test['psnr']:.2g}" if test else "" for test in tests)])
    terminal.result(f"{kind}, {'with the true blur and ' * (first.true_blur and first.simulated)}{way}")
    terminal.table(rows)
    if first.simulated:
        terminal.result(
            "This scores only a simulation. The gain on real scans needs finer scans of the same tissue."
        )
    terminal.result("")


def _write_csv(path: Path, scores: list[Score]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        sheet = csv.writer(file)
        sheet.writerow(["image", "method", "protocol", "scale", *scores[0].means])
        for score in scores:
            for image, measures in score.images.items():
                sheet.writerow(
                    [_as_text(image), _as_text(score.method), score.protocol, score.scale, *measures.values()]
                )


def _as_text(name: str) -> str:
    """A spreadsheet would run a cell that begins like a formula."""
    text = terminal.plain(name)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
