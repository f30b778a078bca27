"""Sizes, regions and grids, in whole pixels."""

from collections.abc import Iterator
from typing import NamedTuple


class Size(NamedTuple):
    width: int
    height: int

    def __str__(self) -> str:
        return f"{self.width}×{self.height}"

    @property
    def area(self) -> int:
        return self.width * self.height

    def reduced(self, factor: int) -> Size:
        """Divided by `factor`, rounding up so that no edge pixel is lost."""
        return Size(-(-self.width // factor), -(-self.height // factor))


class Region(NamedTuple):
    x: int
    y: int
    width: int
    height: int

    def __str__(self) -> str:
        return f"{self.x},{self.y},{self.width},{self.height}"

    @classmethod
    def of(cls, size: Size) -> Region:
        return cls(0, 0, *size)

    @property
    def right(self) -> int:
        return self.x + self.width

    @property
    def bottom(self) -> int:
        return self.y + self.height

    @property
    def size(self) -> Size:
        return Size(self.width, self.height)

    @property
    def area(self) -> int:
        return self.width * self.height

    def moved(self, dx: int, dy: int) -> Region:
        return Region(self.x + dx, self.y + dy, self.width, self.height)

    def grown(self, margin: int) -> Region:
        return Region(self.x - margin, self.y - margin, self.width + 2 * margin, self.height + 2 * margin)

    def scaled(self, factor: int) -> Region:
        return Region(self.x * factor, self.y * factor, self.width * factor, self.height * factor)

    def reduced(self, factor: int) -> Region:
        """The smallest region that covers this one when coordinates are divided by `factor`."""
        x, y = self.x // factor, self.y // factor
        return Region(x, y, -(-self.right // factor) - x, -(-self.bottom // factor) - y)

    def aligned(self, step: int) -> Region:
        """Grown outwards to multiples of `step`."""
        return self.reduced(step).scaled(step)

    def clipped(self, other: Region) -> Region:
        """The overlap, whose area is 0 if there is none."""
        x, y = max(self.x, other.x), max(self.y, other.y)
        right, bottom = min(self.right, other.right), min(self.bottom, other.bottom)
        return Region(x, y, max(0, right - x), max(0, bottom - y))

    def joined(self, other: Region) -> Region:
        """The smallest region that holds both."""
        x, y = min(self.x, other.x), min(self.y, other.y)
        return Region(x, y, max(self.right, other.right) - x, max(self.bottom, other.bottom) - y)

    def contains(self, other: Region) -> bool:
        return other.clipped(self) == other

    def within(self, outer: Region) -> tuple[slice, slice]:
        """The rows and columns of this region in an array that holds `outer`."""
        return slice(self.y - outer.y, self.bottom - outer.y), slice(self.x - outer.x, self.right - outer.x)

    def cells(self, cell: Size) -> Iterator[Region]:
        """The whole cells that touch this region, row by row, on a grid that starts at 0,0."""
        for y in range(self.y - self.y % cell.height, self.bottom, cell.height):
            for x in range(self.x - self.x % cell.width, self.right, cell.width):
                yield Region(x, y, *cell)
