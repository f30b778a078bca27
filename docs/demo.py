"""The demo's slide and its before-and-after picture, from scikit-image's immunohistochemistry image.

The image is halved to stand for a scan, so the original shows what the right answer is.
"""

import sys
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image, ImageDraw, ImageFont
from skimage.data import immunohistochemistry

import wsisr
from wsisr.geometry import Region

GLASS = (244, 243, 245)
MARGIN = 256
DETAIL = Region(20, 170, 140, 140)
"""Of the original."""
ZOOM = 3


def scan() -> Image.Image:
    return Image.fromarray(immunohistochemistry()).resize((256, 256), Image.Resampling.BICUBIC)


def slide(folder: Path) -> None:
    """Mirrored copies of the scan, as a round core on noisy glass."""
    tissue = np.pad(np.asarray(scan()), ((MARGIN, 2 * MARGIN), (MARGIN, 3 * MARGIN), (0, 0)), "symmetric")
    y, x = np.indices(tissue.shape[:2])
    inside = np.clip((430 - np.hypot(x - 520, y - 490)) / 6, 0, 1)[..., None]
    glass = np.random.default_rng(0).normal(GLASS, 1.0, tissue.shape)
    folder.mkdir(exist_ok=True)
    tifffile.imwrite(
        folder / "slide.svs",
        (inside * tissue + (1 - inside) * glass).round().astype(np.uint8),
        tile=(256, 256),
        compression="jpeg",
        compressionargs={"level": 95, "outcolorspace": "rgb"},
        photometric="rgb",
        subsampling=(1, 1),
        description="Aperio Image Library\n1280x1024 (256x256) JPEG/RGB Q=95|MPP = 1.0",
        metadata=None,
    )


def picture(folder: Path) -> None:
    with wsisr.open_slide(folder / "slide.svs") as before, wsisr.open_slide(folder / "out.ome.tiff") as after:
        scanned = Image.fromarray(before.read(Region(MARGIN, MARGIN, 256, 256)))
        panels = {
            "Bicubic": np.asarray(scanned.resize((512, 512), Image.Resampling.BICUBIC)),
            "wsisr": after.read(Region(2 * MARGIN, 2 * MARGIN, 512, 512)),
            "Original, before it was halved": immunohistochemistry(),
        }
    side, gap, title = DETAIL.width * ZOOM, 8, 34
    page = Image.new("RGB", (3 * side + 2 * gap, side + title), "white")
    for index, (name, pixels) in enumerate(panels.items()):
        detail = Image.fromarray(pixels[DETAIL.within(Region(0, 0, 512, 512))])
        page.paste(detail.resize((side, side), Image.Resampling.NEAREST), (index * (side + gap), title))
        ImageDraw.Draw(page).text((index * (side + gap) + 2, 5), name, "black", ImageFont.load_default(20))
    page.save(folder / "before-after.png", optimize=True)


if __name__ == "__main__":
    {"slide": slide, "picture": picture}[sys.argv[1]](Path(sys.argv[2]))
