"""`wsisr models`."""

import click
import msgspec

from wsisr.cli import options, terminal
from wsisr.models.registry import DEFAULT_MODEL, SHIPPED


@click.command()
@click.argument("checkpoints", nargs=-1)
@options.as_json
def models(checkpoints: tuple[str, ...], as_json: bool) -> None:
    """List the shipped models, or describe CHECKPOINTS."""
    from wsisr.models.checkpoint import read_checkpoint

    rows = [("model", "architecture", "scales", "hash", "")]
    for name in checkpoints or SHIPPED:
        checkpoint = read_checkpoint(name)
        card = checkpoint.card
        if as_json:
            terminal.result_json({"name": name, "sha256": checkpoint.sha256, **msgspec.to_builtins(card)})
        about = SHIPPED.get(
            name, f"Trained on {'real pairs of scans' if card.real_pairs else 'degraded images'}"
        )
        scales = " ".join(f"×{scale}" for scale in card.scales)
        default = " (default)" if name == DEFAULT_MODEL else ""
        rows.append((name, card.architecture, scales, checkpoint.sha256[:12], about + default))
    if not as_json:
        terminal.table(rows)
