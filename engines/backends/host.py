"""What the back ends that compute in this process's own memory have in common."""

from collections.abc import Sequence

import cv2
import numpy as np

from engines.arrays import Array, Box, Boxes, Raster, Rows, Size
from engines.backends import Status
from engines.geometry import OUTSIDE, crop_to_picture

BILINEAR = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP


def cut(raster: Raster, region: Box, size: Size) -> Array:
    """The definition of `Backend.resample`, for one sample."""
    (x_step, _, x), (_, y_step, y) = crop_to_picture(region, size).tolist()
    pieces = []
    for plane, beyond in zip(raster.planes, outside(raster), strict=False):
        across, down = plane.shape[1] / raster.size.width, plane.shape[0] / raster.size.height
        to_plane = np.array(
            [
                [x_step * across, 0, (x + 0.5) * across - 0.5],
                [0, y_step * down, (y + 0.5) * down - 0.5],
            ]
        )
        pieces.append(cv2.warpAffine(plane, to_plane, size[::-1], None, BILINEAR, 0, beyond))
    if raster.to_rgb is None:
        return pieces[0].reshape(*size, -1)
    return cv2.transform(cv2.merge(pieces), raster.to_rgb)


def outside(raster: Raster) -> Sequence[Sequence[float]]:
    """`OUTSIDE` in each plane's own terms. Being grey, it is a luma and no chroma."""
    if raster.to_rgb is None:
        return [OUTSIDE]
    gain, _, tint, offset = raster.to_rgb[0].tolist()
    return [((OUTSIDE[0] - offset - 128 * tint) / gain,), (128, 128), (128,)]


class OnHost:
    gpu: int | None = None
    frames_at_once = 1
    """A batch gains little on a CPU, where its first frame would wait for its last."""

    def status(self) -> Status:
        return Status()

    def admit_decoders(self) -> None:
        pass

    def place(self, array: Array) -> Array:
        return array

    def resample(self, rasters: Sequence[Raster], regions: Boxes, size: Size) -> Rows:
        return [cut(raster, region, size) for raster, region in zip(rasters, regions, strict=True)]

    def fetch(self, *rows: Rows) -> list[Sequence[Array]]:
        return list(rows)
