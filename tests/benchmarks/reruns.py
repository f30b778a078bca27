"""Times what knowing a source by its content costs, and the discovery of many DICOM series."""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from assemble import add_slide_options, assemble_from
from measure import WSISR, measure

import wsisr

sys.path.append(str(Path(__file__).parents[1]))
from slide_files import dicom, texture


def identity(options, scratch):
    """The source's digest, a first run, and reruns with and without remembered digests."""
    slide = assemble_from(scratch / "slide.svs", options)
    with wsisr.open_slide(slide) as scan:
        started, _ = time.monotonic(), scan.identity
        print(f"digest of {slide.stat().st_size / 1e6:.0f} MB {time.monotonic() - started:8.3f} s")
    for name, cache in (("first run", "a"), ("rerun", "a"), ("rerun, reading everything", "b")):
        command = WSISR, "upscale", slide, "-o", scratch / "out"
        print(f"{name:28}{measure('env', f'XDG_CACHE_HOME={scratch / cache}', *command).seconds:8.2f} s")


def discovery(options, scratch):
    """A dry run over series in one folder, and in a folder each."""
    for name, place in (("one folder", "flat/{}.dcm"), ("a folder each", "apart/{}/0.dcm")):
        for number in range(options.series):
            dicom(scratch / place.format(number), texture(64, 64, number), series=f"1.{number}")
        command = WSISR, "upscale", scratch / Path(place).parts[0], "-o", scratch / "planned", "--dry-run"
        print(f"{options.series} series in {name:15}{measure(*command).seconds:8.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_slide_options(parser)
    parser.add_argument("--series", default=1000, type=int)
    for part in (identity, discovery):
        with tempfile.TemporaryDirectory() as folder:
            part(parser.parse_args(), Path(folder))
