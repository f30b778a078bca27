"""Time, memory and temporary disk as slides grow, and the commands that should not care how large one is."""

import os
import tempfile
import threading
from contextlib import suppress
from itertools import product
from pathlib import Path

from assemble import assemble
from measure import WSISR, measure

from wsisr.writing.workspace import workspace_of


def temporary_bytes(folder):
    """Of all but the image and the log."""
    total = 0
    for parent, _, names in os.walk(folder):
        for name in set(names) - {"image", "actions.jsonl", "tiles"}:
            with suppress(FileNotFoundError):
                total += Path(parent, name).stat().st_size
    return total


def upscale(folder, width, height):
    slide, output = assemble(folder / f"{width}.svs", width, height), folder / f"{width}.ome.tiff"
    sizes, over = [0], threading.Event()

    def watch():
        while not over.wait(0.25):
            sizes.append(temporary_bytes(workspace_of(output)))

    threading.Thread(target=watch, daemon=True).start()
    run = measure(WSISR, "upscale", slide, "-o", output)
    over.set()
    facts = f"{run.seconds:.1f} s, {4e-6 * width * height / run.seconds:.0f} MP/s, {run.peak_mb:.0f} MB"
    print(f"{width}×{height}: {facts}, {max(sizes) / 1e6:.0f} MB of temporary disk", flush=True)
    return slide, output


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        upscale(folder, 6000, 6000), upscale(folder, 60000, 6000)
        for model, scale in product(("rcnn", "star-rl"), (2, 4, 8)):
            slide = assemble(folder / "scaled.svs", 36000 // scale, 24000 // scale)
            options = "--model", model, "--scale", scale, "--overwrite"
            run = measure(WSISR, "upscale", slide, "-o", folder / "scaled.ome.tiff", *options)
            print(f"{model} ×{scale} to 36000×24000: {run.seconds:.1f} s, {run.peak_mb:.0f} MB", flush=True)
        slide, output = upscale(folder, 40000, 30000)
        for command in (
            ["info", slide],
            ["upscale", slide, "-o", folder / "part.ome.tiff", "--region", "20001,15001,1000,1000"],
            ["report", output, "--source", slide, "-o", folder / "report.html"],
            ["explain", output, "--source", slide, "--at", "40000,30000", "-o", folder / "tile.png"],
            ["eval", slide],
        ):
            print(f"{command[0]}: {measure(WSISR, *command).seconds:.1f} s", flush=True)
