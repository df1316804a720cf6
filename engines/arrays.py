"""The arrays that cross module borders, each with its shape and coordinate frame."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

Floats: TypeAlias = Array

Picture: TypeAlias = Array
"""(height, width, 3) uint8, RGB, upright."""

Labels: TypeAlias = Array
"""(height, width) uint8, one class id a pixel."""

Box: TypeAlias = Floats
"""(4,) left, top, right, bottom in a picture's pixels. The first pixel spans 0 to 1."""

Boxes: TypeAlias = Floats
"""(n, 4), one `Box` a row."""

Resident: TypeAlias = Any
"""An array wherever a back end computes. Its callers only keep it and hand it back."""

Rows: TypeAlias = Sequence[Resident]
"""One `Resident` a sample, all of one shape."""


class Size(NamedTuple):
    height: int
    width: int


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
    def of(cls, picture: Picture) -> "Raster":
        return cls((picture,), Size(*picture.shape[:2]))

    @property
    def extent(self) -> tuple[int, int, int, int]:
        return 0, 0, self.size.width, self.size.height
