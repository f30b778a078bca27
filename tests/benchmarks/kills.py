"""Checks that a run killed at random moments ends as an undisturbed one does, and times a resumed run."""

import argparse
import hashlib
import random
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import tifffile
from assemble import add_slide_options, assemble_from
from measure import WSISR, measure

from wsisr.writing.finished import log_of


def contents(output):
    """Hashes of the log, and of each level's tiles."""
    digests = [hashlib.sha256(log_of(output).read_bytes())]
    with tifffile.TiffFile(output) as tiff:
        for page in (level.pages[0] for level in tiff.series[0].levels):
            digests.append(hashlib.sha256())
            for data, _ in tiff.filehandle.read_segments(page.dataoffsets, page.databytecounts, sort=False):
                digests[-1].update(data)
    return [digest.hexdigest() for digest in digests]


def killed_after(seconds, command):
    with suppress(subprocess.TimeoutExpired):
        subprocess.run(command, timeout=seconds, capture_output=True)
        return False
    return True


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_slide_options(parser)
    options, luck = parser.parse_args(), random.Random(0)
    with tempfile.TemporaryDirectory() as scratch:
        slide = assemble_from(Path(scratch, "slide.svs"), options)
        commands = [[WSISR, "upscale", slide, "-o", Path(scratch, f"{name}.ome.tiff")] for name in "abc"]
        whole = measure(*commands[0]).seconds
        kills = sum(killed_after(luck.uniform(0.8, 1.3 + whole / 12), commands[1]) for _ in range(20))
        rest = measure(*commands[1]).seconds
        killed_after(0.75 * whole, commands[2])
        resumed = measure(*commands[2]).seconds
        expected, *others = (contents(command[-1]) for command in commands)
        print(
            f"whole {whole:.1f} s; {rest:.1f} s left after {kills} kills; {resumed:.1f} s after a kill at 3/4"
        )
        print("identical tiles at every level and identical logs:", [other == expected for other in others])
