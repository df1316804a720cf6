"""Where a decoded image meets the back ends, which know nothing of decoders."""

from engines.arrays import Raster, Size
from stream.image import Image


def raster_of(image: Image) -> Raster:
    """Its own planes, uncopied, wherever they lie."""
    return Raster(image.planes, Size(*image.size), image.to_rgb)
