"""The order of work.

A block yields whole chunks for as many levels as it can, and a small remainder. The remainders of a square of
blocks make one block of the next tier, which follows them at once, so no state grows with the slide.
"""

from collections.abc import Iterator
from typing import NamedTuple

from wsisr.geometry import Region, Size
from wsisr.slides.pyramid import OUTPUT_CHUNK

REMAINDER = OUTPUT_CHUNK // 2


class Block(NamedTuple):
    level: int
    place: Region
    """In its level."""

    @property
    def name(self) -> str:
        return f"{self.level}-{self.place.x}-{self.place.y}"


class Blocks:
    def __init__(self, levels: list[Size], side: int) -> None:
        self.levels, self.side = levels, side
        self.depth = (side // REMAINDER).bit_length() - 1
        """Levels that one block yields."""

    def __iter__(self) -> Iterator[Block]:
        top = (len(self.levels) - 1) // self.depth * self.depth
        return self._through(Block(top, Region.of(self.levels[top])))

    def children(self, block: Block) -> list[Block]:
        if not block.level:
            return []
        level = block.level - self.depth
        bounds = Region.of(self.levels[level])
        cells = block.place.scaled(1 << self.depth).clipped(bounds).cells(Size(self.side, self.side))
        return [Block(level, cell.clipped(bounds)) for cell in cells]

    def _through(self, block: Block) -> Iterator[Block]:
        for child in self.children(block):
            yield from self._through(child)
        yield block
