"""A white sheet of fixed width that grows downwards as pictures and text are put on it."""

from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from wsisr.evidence.palette import INK, RULE
from wsisr.geometry import Region
from wsisr.records import Pixels

LEADING = 1.35

# Pillow's own font is on every machine, but it has little beyond ASCII: no ×, no µ.
font = cache(ImageFont.load_default)


class Sheet:
    def __init__(self, width: int) -> None:
        self._image = Image.new("RGB", (width, width), "white")

    def box(self, place: Region, fill: str | None = None, outline: str | None = None, width: int = 1) -> None:
        corners = place.x, place.y, place.right - 1, place.bottom - 1
        self._pen(place.bottom).rectangle(corners, fill, outline, width)

    def picture(self, place: Region, pixels: Pixels) -> None:
        """Enlarged without smoothing, so that the figure adds nothing of its own."""
        self.box(place.grown(1), outline=RULE)
        self._image.paste(Image.fromarray(pixels).resize(place.size, Image.Resampling.NEAREST), place[:2])

    def text(self, x: int, y: int, words: str, size: int, colour: str = INK, anchor: str = "la") -> None:
        self._pen(y + 2 * size).text((x, y), words, colour, font(size), anchor)

    def paragraph(self, x: int, y: int, width: int, words: str, size: int, colour: str = INK) -> int:
        """Returns where it ends."""
        lines = [""]
        for word in words.split():
            if lines[-1] and font(size).getlength(lines[-1] + word) > width:
                lines.append("")
            lines[-1] += f"{word} "
        for line in lines:
            self.text(x, y, line, size, colour)
            y += round(size * LEADING)
        return y

    def cut(self, height: int) -> Pixels:
        self._pen(height)
        return np.asarray(self._image)[:height]

    def _pen(self, bottom: int) -> ImageDraw.ImageDraw:
        if bottom > self._image.height:
            longer = Image.new("RGB", (self._image.width, 2 * bottom), "white")
            longer.paste(self._image)
            self._image = longer
        return ImageDraw.Draw(self._image)
