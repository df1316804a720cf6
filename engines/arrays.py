"""The arrays that cross module borders, each with its shape and coordinate frame."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from numpy.typing import NDArray

type Array = NDArray[Any]

type Floats = Array

type Picture = Array
"""(height, width, 3) uint8, RGB, upright."""

type Labels = Array
"""(height, width) uint8, one class id a pixel."""

type Box = Floats
"""(4,) left, top, right, bottom in a picture's pixels. The first pixel spans 0 to 1."""

type Boxes = Floats
"""(n, 4), one `Box` a row."""

type Resident = Any
"""An array wherever a back end computes. Its callers only keep it and hand it back."""

type Rows = Sequence[Resident]
"""One `Resident` a sample, all of one shape."""


class Size(NamedTuple):
    height: int
    width: int

    @property
    def limits(self) -> tuple[int, int, int, int]:
        """What each of a box's four sides is measured against."""
        return self.width, self.height, self.width, self.height


@dataclass(frozen=True, eq=False)
class Raster:
    """A picture as it lies in memory. It never changes, so a back end may keep a copy of it."""

    planes: tuple[Any, ...]
    """(Y, U, V), (Y, UV), (Y,), (RGB,) or (RGBA,), in uint8. Each covers the whole upright picture
    at a resolution of its own. They are NumPy arrays or, decoded on a GPU, DLPack exporters."""
    size: Size
    """What regions of it are measured in."""
    to_rgb: Floats | None = None
    """(3, 4), from Y, U, V and 1."""

    @classmethod
    def of(cls, picture: Picture) -> Raster:
        return cls((picture,), Size(*picture.shape[:2]))

    @property
    def extent(self) -> tuple[int, int, int, int]:
        return 0, 0, self.size.width, self.size.height
