"""Still pictures in, label pictures out."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from stream.errors import BadInput
from stream.frames import MAX_PIXELS
from stream.image import Pixels


def read_picture(path: Path) -> Pixels:
    """As a viewer shows it: upright, in 8-bit RGB, with white behind what is transparent."""
    try:
        with Image.open(path) as stored:
            if stored.width * stored.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            picture = ImageOps.exif_transpose(stored)
    except UnidentifiedImageError as error:
        raise BadInput(f"cannot read {path}: it is not a picture; for video use svp run") from error
    except Image.DecompressionBombError as error:
        raise BadInput(
            f"cannot read {path}: it has over {MAX_PIXELS:,} pixels; shrink it"
        ) from error
    except OSError as error:
        raise BadInput(
            f"cannot read {path}: {str(error.strerror or error).lower()}; check the file"
        ) from error
    if picture.mode.startswith("I"):  # Pillow clips 16-bit grey where it should scale it.
        picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    if picture.has_transparency_data:
        picture = Image.alpha_composite(
            Image.new("RGBA", picture.size, "white"), picture.convert("RGBA")
        )
    return np.asarray(picture.convert("RGB"))


def write_labels(path: Path, labels: Pixels, palette: Pixels) -> None:
    picture = Image.fromarray(labels)
    picture.putpalette(palette.tobytes())
    picture.save(path, compress_level=1, bits=8)
