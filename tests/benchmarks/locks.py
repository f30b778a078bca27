"""The share of a run that holds Python's global lock, which bounds how many cores it can use.

py-spy samples one working thread from outside, without stopping it. Imports are left out.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from assemble import add_slide_options, assemble_from

RATE = 500
RUN = """
import os, sys, wsisr, wsisr.models.upscaler
slide, output, model, cores = sys.argv[1:]
wsisr.models.upscaler.allotted_cpus = lambda: int(cores)
result = wsisr.upscale(slide, output, model=model, threads=1, overwrite=True)
print(sum(result.stages.values()), file=sys.stderr, flush=True)
os._exit(0)
"""


def share(slide, model, cores):
    """With the batches that a machine of so many cores takes."""
    stacks, spy = slide.with_name("stacks"), Path(sys.executable).with_name("py-spy")
    command = [sys.executable, "-c", RUN, slide, slide.with_name("out.ome.tiff"), model, cores]
    options = ["--gil", "--nonblocking", "--rate", RATE, "--format", "raw", "--output", stacks]
    done = subprocess.run(list(map(str, [spy, "record", *options, "--", *command])), capture_output=True)
    lines = (line for line in stacks.read_text().splitlines() if "_find_and_load" not in line)
    return sum(int(line.rpartition(" ")[2]) for line in lines) / RATE / float(done.stderr.split()[0])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_slide_options(parser)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        slide = assemble_from(Path(scratch, "slide.svs"), options)
        for model in ("rcnn", "star-rl"):
            print(
                model,
                *(f"{share(slide, model, cores):.1%} as on {cores} cores" for cores in (2, 16)),
                sep=", ",
            )
