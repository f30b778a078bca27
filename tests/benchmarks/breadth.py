"""Times every feature through the command and the API, on a small and a large input."""

import argparse
import math
import shutil
import sys
import tempfile
import time
from pathlib import Path

import tifffile
from assemble import assemble
from measure import WSISR, measure
from PIL import Image

import wsisr

sys.path.append(str(Path(__file__).parents[1]))
import slide_files

SMALL = 1200, 960
RECIPE = """
architecture = "rcnn"
model = { width = 16, depth = 3, activation = "bounded" }
training = { steps = 100, manager_steps = 10, scales = [2] }
"""


def inputs(folder, size):
    """The same slide in each format."""
    folder.mkdir()
    svs = assemble(folder / "slide.svs", *size, seed=7)
    pixels = slide_files.read_all(svs)
    Image.fromarray(pixels).save(folder / "slide.png", compress_level=1)
    tifffile.imwrite(folder / "strips.tif", pixels, compression="lzw", rowsperstrip=16)
    return {
        "SVS": svs,
        "SVS, RGB JPEG": assemble(folder / "rgb.svs", *size, rgb=True, seed=7),
        "SVS, all tissue": assemble(folder / "full.svs", *size, share=1, seed=7),
        "DICOM (OpenSlide)": slide_files.dicom(folder / "slide.dcm", pixels, tile=256),
        "OME-TIFF, JPEG 2000": slide_files.tiff(
            folder / "j2k.ome.tif", pixels, tile=256, compression="jpeg2000", compressionargs={"level": 38}
        ),
        "TIFF, LZW strips": folder / "strips.tif",
        "OME-Zarr": slide_files.foreign_zarr(
            folder / "s.zarr", pixels.transpose(2, 0, 1), "cyx", chunks=(1, 1024, 1024)
        ),
        "PNG": folder / "slide.png",
    }


def flags(options):
    return [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]


def features(slides, work):
    """Each one's name, its arguments as a command, and its call."""
    svs, tiff = slides["SVS"], work / "out.ome.tiff"

    def upscale(name, source, output=tiff, **options):
        return (
            name,
            ["upscale", source, "-o", output, *flags(options)],
            lambda: wsisr.upscale(source, output, **options),
        )

    yield from (upscale(f"read {name}", source) for name, source in slides.items())
    yield upscale("write deflate", svs, compression="deflate")
    yield upscale("write OME-Zarr", svs, work / "out.ome.zarr")
    yield upscale("float32", svs, precision="float32")
    for model, scale in (
        ("rcnn", 2),
        ("rcnn-large", 2),
        ("star-rl", 4),
        ("rcnn", 4),
        ("star-rl", 8),
        ("rcnn", 8),
    ):
        yield upscale(f"{model} ×{scale}", svs, model=model, scale=scale)
    yield "tile", ["tile", svs, "-o", work / "store"], lambda: wsisr.tile(svs, work / "store")
    yield "eval", ["eval", svs], lambda: wsisr.evaluate(svs)
    made = svs.with_name("made.ome.tiff")
    wsisr.upscale(slides["SVS, all tissue"], made)
    source, page, picture = slides["SVS, all tissue"], work / "r.html", work / "t.png"
    yield "report", ["report", made, "--source", source, "-o", page], lambda: wsisr.report(made, source, page)
    explain = ["explain", made, "--source", source, "--at", "600,600", "-o", picture]
    yield "explain", explain, lambda: wsisr.explain(made, source, (600, 600), picture)
    store = wsisr.tile(svs, svs.with_name("kept.ome.zarr")).output
    yield upscale("read a kept store", store)
    yield "open_upscaled, read whole", None, lambda: read_whole(svs)
    data, weights = svs.with_name("data"), work / "m.safetensors"
    data.mkdir()
    for seed in range(2):
        assemble(data / f"{seed}.svs", *slide_files.info_of(svs).size, share=1, seed=seed)
    recipe = svs.with_name("recipe.toml")
    recipe.write_text(RECIPE)
    train = ["train", "--data", data, "--config", recipe, "-o", weights]
    yield "train, 100 steps", train, lambda: wsisr.train(data, weights, config=recipe)
    yield "info", ["info", svs], lambda: wsisr.open_slide(svs).close()


def read_whole(path):
    with wsisr.open_upscaled(path) as slide:
        width, height = slide.dimensions
        for y in range(0, height, 1024):
            for x in range(0, width, 1024):
                slide.read_region((x, y), 0, (1024, 1024))


def timed(command, call, work):
    work.mkdir()
    seconds = measure(WSISR, *command).seconds if command else math.nan
    shutil.rmtree(work), work.mkdir()
    started = time.perf_counter()
    call()
    elapsed = time.perf_counter() - started
    shutil.rmtree(work)
    return seconds, elapsed


def many_images(folder):
    """200 images of 256 px, and one image of as many pixels."""
    pixels = slide_files.read_all(assemble(folder / "sheet.svs", 5120, 2560, share=1, seed=7))
    (many := folder / "many").mkdir()
    for index in range(200):
        y, x = (256 * place for place in divmod(index, 20))
        Image.fromarray(pixels[y : y + 256, x : x + 256]).save(many / f"{index}.png", compress_level=1)
    Image.fromarray(pixels).save(one := folder / "one.png", compress_level=1)
    return many, one


def small_images(folder, work):
    many, one = many_images(folder)
    for name, source in (("200 images of 256 px", many), ("their pixels as one", one)):
        yield (
            name,
            timed(
                ["upscale", source, "-o", work], lambda s=source: list(wsisr.upscale_batch([s], work)), work
            ),
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--large", default=[4800, 2880], type=int, nargs=2)
    parser.add_argument("--only", default="", help="features whose name holds this")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        root, work = Path(scratch), Path(scratch, "work")
        both = [
            features(inputs(root / name, size), work)
            for name, size in (("small", SMALL), ("large", options.large))
        ]
        print(f"{'seconds':26}small: command, API   large: command, API")
        for (name, *small), (_, *large) in zip(*both, strict=True):
            if options.only in name:
                print(
                    f"{name:26}",
                    *(f"{x:9.2f}" for each in (small, large) for x in timed(*each, work)),
                    flush=True,
                )
        for name, seconds in small_images(root, work):
            print(f"{name:26}", *(f"{x:9.2f}" for x in seconds), flush=True)
