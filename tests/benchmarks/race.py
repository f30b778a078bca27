"""Races wsisr against libvips's plain resize, as whole processes. Other options go to `wsisr upscale`."""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path

from assemble import add_slide_options, assemble_from
from measure import WSISR, measure

PEER = """
import sys, pyvips
pyvips.Image.tiffload(sys.argv[1]).resize(2, kernel="cubic").tiffsave(
    sys.argv[2], tile=True, pyramid=True, subifd=True, bigtiff=True,
    compression="jpeg", Q=89, tile_width=512, tile_height=512,
)
"""

AFTER_IMPORTS = """
import sys, wsisr
slide, output, model = sys.argv[1:]
wsisr.upscale(slide, output, model=model, region=(0, 0, 512, 512))
print(wsisr.upscale(slide, output, model=model, overwrite=True).seconds)
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_slide_options(parser)
    parser.add_argument("--models", default="linear,rcnn,star-rl")
    parser.add_argument("--repeats", default=3, type=int)
    parser.add_argument("--after-imports", action="store_true", help="also time a second call of the API")
    options, passed_on = parser.parse_known_args()
    megapixels = 4 * options.size[0] * options.size[1] / 1e6
    with tempfile.TemporaryDirectory() as scratch:
        slide, output = assemble_from(Path(scratch, "slide.svs"), options), Path(scratch, "out.ome.tiff")
        commands = {"libvips": [sys.executable, "-c", PEER, slide, output]}
        for model in options.models.split(","):
            commands[model] = [WSISR, "upscale", slide, "-o", output, "--model", model, "--json", *passed_on]
        runs, sizes = {name: [] for name in commands}, {}
        for _ in range(options.repeats):
            for name, command in commands.items():
                runs[name].append(measure(*command))
                sizes[name] = output.stat().st_size / slide.stat().st_size
                for path in Path(scratch).glob("out.*"):
                    path.unlink()
        for model in options.models.split(",") if options.after_imports else ():
            seconds = float(
                measure(
                    sys.executable, "-c", AFTER_IMPORTS, slide, output.with_name(f"{model}.ome.tiff"), model
                ).output
            )
            print(f"{model} after imports: {seconds:.1f} s, {megapixels / seconds:.0f} MP/s")
    peer = statistics.median(run.seconds for run in runs["libvips"])
    print(f"{megapixels:,.0f} output megapixels; the median of {options.repeats}; stages in CPU seconds")
    print(f"{'':11}{'seconds':>8}{'MP/s':>7}{'ratio':>7}{'peak MB':>9}{'× source':>10}")
    for name, results in runs.items():
        seconds, peak = statistics.median(run.seconds for run in results), max(run.peak_mb for run in results)
        stages = json.loads(results[-1].output or "{}").get("stages", {})
        spent = ", ".join(f"{stage} {time:.1f}" for stage, time in stages.items())
        speed = f"{seconds:8.1f}{megapixels / seconds:7.0f}{peer / seconds:7.2f}"
        print(f"{name:11}{speed}{peak:9.0f}{sizes[name]:10.2f}  {spent}")


if __name__ == "__main__":
    main()
