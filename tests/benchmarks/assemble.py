"""Assembles an Aperio-style slide of any size from images of real tissue and noisy glass."""

import argparse
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile
from PIL import Image
from scipy.ndimage import gaussian_filter
from skimage.data import immunohistochemistry

TILE = 240
QUALITY = 80
GLASS, GLASS_NOISE = (243, 241, 244), 2.0
SHARED = Path(__file__).parents[3] / "shared" / "data" / "train"


def tissue_tiles(folder, rng, count=1500):
    """From the images under `folder`; without one, from scikit-image's immunohistochemistry picture."""
    endings = (".webp", ".png", ".jpg", ".tif", ".tiff")
    paths = sorted(path for path in folder.rglob("*") if path.suffix.lower() in endings)
    images = [np.asarray(Image.open(path).convert("RGB")) for path in paths] or [immunohistochemistry()]
    images = [image for image in images if min(image.shape[:2]) >= TILE]
    areas = np.array([image.size for image in images])
    for index in rng.choice(len(images), count, p=areas / areas.sum()):
        y, x = (rng.integers(length - TILE + 1) for length in images[index].shape[:2])
        yield np.ascontiguousarray(np.rot90(images[index][y : y + TILE, x : x + TILE], rng.integers(4)))


def assemble(path, width, height, share=0.35, rgb=False, folder=SHARED, seed=0):
    """Islands of tissue, a millimetre or so across, cover `share` of the slide."""
    rng = np.random.default_rng(seed)
    coding = {"outcolorspace": "RGB", "subsampling": "444"} if rgb else {"subsampling": "420"}
    glass = (
        rng.normal(GLASS, GLASS_NOISE, (TILE, TILE, 3)).round().clip(0, 255).astype("u1") for _ in range(100)
    )
    pools = [
        [imagecodecs.jpeg8_encode(tile, QUALITY, **coding) for tile in tiles]
        for tiles in (glass, tissue_tiles(folder, rng))
    ]
    field = gaussian_filter(rng.random((-(-height // TILE), -(-width // TILE))), 4)
    is_tissue = field.argsort(axis=None).argsort() < share * field.size
    tifffile.imwrite(
        path,
        (pools[int(kind)][rng.integers(len(pools[int(kind)]))] for kind in is_tissue),
        shape=(height, width, 3),
        dtype="uint8",
        tile=(TILE, TILE),
        bigtiff=True,
        compression="jpeg",
        compressionargs={"outcolorspace": "rgb"} if rgb else {},
        photometric="rgb" if rgb else "ycbcr",
        subsampling=(1, 1) if rgb else (2, 2),
        description=f"Aperio Image Library v12.0.0\n{width}x{height} JPEG/RGB Q={QUALITY}|MPP = 0.5",
        metadata=None,
    )
    return path


def add_slide_options(parser):
    parser.add_argument("--size", default="18000x12000", type=lambda text: tuple(map(int, text.split("x"))))
    parser.add_argument("--tissue", default=0.35, type=float, help="share of the slide")
    parser.add_argument("--rgb", action="store_true", help="RGB JPEG tiles instead of 4:2:0")
    parser.add_argument("--data", default=SHARED, type=Path, help="a folder of images of tissue")
    parser.add_argument("--seed", default=0, type=int)


def assemble_from(path, options):
    return assemble(path, *options.size, options.tissue, options.rgb, options.data, options.seed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    add_slide_options(parser)
    options = parser.parse_args()
    assemble_from(options.output, options)
