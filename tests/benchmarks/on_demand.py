"""Times `open_upscaled` and `UpscaledPatches` on one large slide, beside `wsisr upscale`.

Each measurement runs in a process of its own, which is this script again.
"""

import argparse
import json
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

import psutil

import wsisr

SIDE = 256


def megabytes():
    return psutil.Process().memory_info().rss / 1e6


def opening(path, model):
    """With every import but Python's own."""
    started = time.perf_counter()
    with wsisr.open_upscaled(path, model) as slide:
        assert slide.dimensions and slide.properties
        opened = time.perf_counter()
        slide.read_region((0, 0), 0, (1, 1))
    return (
        f"{opened - started:.2f} s; the first read, which loads torch, {time.perf_counter() - opened:.2f} s"
    )


def tiles(path, model):
    """Far apart on tissue, so that none has been read before."""
    places = [
        each
        for each in json.loads(path.with_suffix(".json").read_text())
        if not each[0] % 1024 + each[1] % 1024
    ]
    random.Random(0).shuffle(places)
    said = []
    with wsisr.open_upscaled(path, model) as slide:
        slide.read_region(places.pop(), 0, (SIDE, SIDE))
        for name, shift in (("on the model's grid", 0), ("off it", 100)):
            seconds = []
            for x, y in (places.pop() for _ in range(min(200, len(places) // 2))):
                started = time.perf_counter()
                slide.read_region((x + shift, y + shift), 0, (SIDE, SIDE))
                seconds.append(time.perf_counter() - started)
            said.append(f"{1000 * statistics.median(seconds):.1f} ms {name}")
    return f"median {', '.join(said)}"


def in_order(patches, total):
    """The rate, and the memory after a tenth of the patches and after all."""
    started, early = time.perf_counter(), None
    for done, _ in enumerate(patches, 1):
        early = megabytes() if done == total // 10 else early
    seconds = time.perf_counter() - started
    rate = total * SIDE**2 / 1e6 / seconds
    return f"{seconds:.1f} s, {rate:.0f} MP/s; {early:.0f} MB, then {megabytes():.0f} MB"


def read_region(path, model):
    """One patch after another, from one thread."""
    with wsisr.open_upscaled(path, model) as slide:
        across, down = (range(0, length - SIDE + 1, SIDE) for length in slide.dimensions)
        patches = (slide.read_region((x, y), 0, (SIDE, SIDE)) for y in down for x in across)
        return in_order(patches, len(across) * len(down))


def dataset(path, model):
    patches = wsisr.UpscaledPatches(path, SIDE, tissue=0, model=model)
    return in_order(patches, len(patches))


def loader(path, model):
    from torch.utils.data import DataLoader

    patches = wsisr.UpscaledPatches(path, SIDE, tissue=0, model=model)
    batches = DataLoader(patches, batch_size=32, num_workers=2)
    return in_order((patch for batch in batches for patch in batch.pixels), len(patches))


def tissue_only(path, model):
    """The dataset as it is by default."""
    started = time.perf_counter()
    patches = wsisr.UpscaledPatches(path, SIDE, model=model)
    found = f"{len(patches):,} patches found in {time.perf_counter() - started:.1f} s"
    return f"{found}; {in_order(patches, len(patches))}"


PARTS = {part.__name__: part for part in (opening, tiles, read_region, dataset, loader, tissue_only)}


def main():
    from assemble import add_slide_options, assemble_from
    from measure import WSISR, measure

    parser = argparse.ArgumentParser(description=__doc__)
    add_slide_options(parser)
    parser.set_defaults(size=(40000, 30000))
    parser.add_argument("--model", default="star-rl")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        slide, output = assemble_from(Path(scratch, "slide.svs"), options), Path(scratch, "out.ome.tiff")
        run = measure(WSISR, "upscale", slide, "-o", output, "--model", options.model)
        rate = 4e-6 * options.size[0] * options.size[1] / run.seconds
        print(f"{'upscale':12}{run.seconds:.1f} s, {rate:.0f} MP/s", flush=True)
        with Path(scratch, "out.actions.jsonl").open() as log:
            worked = [(tile["x"], tile["y"]) for tile in map(json.loads, log) if tile.get("stop") == "done"]
        slide.with_suffix(".json").write_text(json.dumps(worked))
        for name in PARTS:
            run = measure(sys.executable, __file__, name, slide, options.model)
            print(f"{name:12}{run.output.strip()}; peak {run.peak_mb:.0f} MB", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] and sys.argv[1] in PARTS:
        print(PARTS[sys.argv[1]](Path(sys.argv[2]), sys.argv[3]))
    else:
        main()
