"""Fuzzes one of wsisr's own parsers. Any input must give a result, or an error that its callers report.

Needs atheris (`pip install atheris`). Further arguments go to libFuzzer:

    python tests/fuzzing/fuzz.py journal -max_total_time=180
"""

import io
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris
import imagecodecs
import numpy as np
import tifffile
from PIL import Image, ImageCms

with atheris.instrument_imports(include=["wsisr"]):
    import wsisr
    from wsisr.errors import WsisrError
    from wsisr.slides.readers import icc, loss, tiff, vendor_text  # noqa: F401
    from wsisr.writing import action_log, journal
    from wsisr.writing.finished import log_of, read_provenance
    from wsisr.writing.workspace import workspace_of

LIMITS = ["-timeout=10", "-rss_limit_mb=3000", "-malloc_limit_mb=1000"]
PIXELS = np.random.default_rng(0).integers(100, 200, (24, 300, 3), np.uint8)
QUICK = {"model": "bicubic", "block": 512, "threads": 1}

folder = Path(tempfile.mkdtemp())
source, output = folder / "a.png", folder / "a.ome.tiff"
Image.fromarray(PIXELS).save(source)


def with_text(text):
    """A TIFF with any bytes for its description."""
    tifffile.imwrite(path := folder / "text.tif", PIXELS[:, :32], description="x" * 4096, metadata=None)
    path.write_bytes(path.read_bytes().replace(b"x" * 4096, text[:4096].ljust(4096, b"\0")))
    return path


def interrupt(step):
    if step.done == step.total:
        raise KeyboardInterrupt


def of_journal():
    """Each line gets its right checksum, so that the fuzzer reaches what lies behind that."""
    journal.COMMIT_SECONDS = 0
    with suppress(KeyboardInterrupt):
        wsisr.upscale(source, output, watch=interrupt, **QUICK)
    kept = {path: path.read_bytes() for path in workspace_of(output).iterdir()}
    file = workspace_of(output) / journal.JOURNAL

    def parse(data):
        file.parent.mkdir(exist_ok=True)
        for path, contents in kept.items():
            path.write_bytes(contents)
        lines = (b"%b %b\n" % (journal.checksum([line]).encode(), line) for line in data.splitlines())
        file.write_bytes(b"".join(lines))
        with suppress(ValueError):
            journal.read_provenance(file.parent)
        with suppress(KeyboardInterrupt):
            wsisr.upscale(source, output, watch=stop_at_once, **QUICK)

    def stop_at_once(_):
        raise KeyboardInterrupt

    return parse, [b"".join(line.split(b" ", 1)[1] for line in kept[file].splitlines(keepends=True))]


def of_log():
    wsisr.upscale(source, output)
    log = log_of(output)

    def parse(data):
        log.write_bytes(data)
        action_log.reaches_last_tile(log, action_log.read_header(log).size)
        for line in action_log.read_lines(log):
            action_log.parse_line(log, line)

    return parse, [log.read_bytes()]


def of_provenance():
    wsisr.upscale(source, output)

    def parse(data):
        found = read_provenance(with_text(data))
        found.differences(expected), found.degradation

    expected = read_provenance(output)
    return parse, [tifffile.tiffcomment(output).encode()]


def of_vendor_text():
    tifffile.imwrite(ome := folder / "seed.ome.tif", PIXELS[:, :32], metadata={"PhysicalSizeX": 0.5})
    leica = (
        '<scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01"><collection><image name="a">'
        '<pixels sizeX="32" sizeY="24"><dimension sizeX="32" sizeY="24" r="0" ifd="0"/></pixels>'
        '<view sizeX="16000" sizeY="12000"/><objective>20</objective></image></collection></scn>'
    )
    seeds = (
        tifffile.tiffcomment(ome),
        leica,
        "Motic V1|AppMag = 20|MPP = 0,5",
        "ImageJ=1.5\nchannels=3\nunit=um",
    )
    return lambda data: wsisr.open_slide(with_text(data)).close(), [seed.encode() for seed in seeds]


def of_jpeg():
    Image.fromarray(PIXELS[:, :24]).save(webp := io.BytesIO(), "webp")
    encoders = imagecodecs.jpeg8_encode, imagecodecs.jpeg2k_encode
    return loss.degradation, [webp.getvalue(), *(bytes(encode(PIXELS[:8, :8].copy())) for encode in encoders)]


def of_icc():
    def parse(data):
        kept = icc.rgb_profile(data)
        assert kept is None or icc.rgb_profile(kept) == kept

    return parse, [ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()]


def main(name, *arguments):
    parse, seeds = globals()[f"of_{name}"]()
    (corpus := folder / "corpus").mkdir()
    for number, seed in enumerate(seeds):
        (corpus / str(number)).write_bytes(seed)

    def attempt(data):
        with suppress(WsisrError):
            parse(data)

    atheris.Setup([sys.argv[0], str(corpus), *LIMITS, *arguments], attempt)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
