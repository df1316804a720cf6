"""A frame's pixels as a player would show them: upright, and square."""

import struct
from functools import cache, cached_property
from typing import Any

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace
from numpy.typing import NDArray

from stream.errors import Failure

type Pixels = NDArray[np.uint8]

PLANAR = {f"yuv{j}{chroma}p" for j in ("", "j") for chroma in (420, 422, 444)}
BT601, BT709 = (0.299, 0.114), (0.2126, 0.0722)
LUMA_SHARES = {1: BT709, 2: BT601, 5: BT601, 6: BT601}
"""Red's and blue's, by FFmpeg's number of a colour space. It takes an unnamed one for BT.601."""

UNCONVERTIBLE = "its colour format cannot be converted; encode it as BT.709"


@cache
def yuv_to_rgb(shares: tuple[float, float], *, full_range: bool) -> NDArray[np.float32]:
    """The (3, 4) matrix from Y, U, V and 1."""
    red, blue = shares
    luma, black = np.array([red, 1 - red - blue, blue]), 0 if full_range else 16
    forward = np.array(
        [luma, ((0, 0, 1) - luma) / (2 - 2 * blue), ((1, 0, 0) - luma) / (2 - 2 * red)]
    )
    back = np.linalg.inv(forward) * (1 if full_range else 255 / np.array([219, 224, 224]))
    return np.column_stack([back, -back @ (black, 128, 128)]).astype(np.float32)


class Image:
    """The decoder's own planes, uncopied, on a GPU if that is where it left them.

    Raises `Failure` if the colour format is one that FFmpeg cannot convert.
    """

    def __init__(self, decoded: av.VideoFrame, pixel_aspect: float = 1) -> None:
        self.decoded, self.turns = decoded, round(decoded.rotation / 90) % 4
        self.is_mirrored = _is_mirrored(decoded)
        self.on_gpu = decoded.format.name == "cuda"
        self.stored_size = height, width = decoded.height, round(decoded.width * pixel_aspect)
        self.size = (width, height) if self.turns % 2 else (height, width)
        yuv = decoded if self._is_plain() else self._converted("yuv444p", decoded.width)
        self.planes: tuple[Any, ...] = yuv.planes
        if yuv.format.name != "cuda":
            self.planes = tuple(self._upright(_array(plane)) for plane in yuv.planes)
        is_full = yuv.color_range == ColorRange.JPEG or "j" in yuv.format.name
        self.to_rgb = yuv_to_rgb(LUMA_SHARES[yuv.colorspace], full_range=is_full)

    @cached_property
    def rgb(self) -> Pixels:
        """(height, width, 3). It costs as much as a third of decoding, so it waits until asked for."""
        return self._upright(self._converted("rgb24", self.stored_size[1]).to_ndarray())

    def _is_plain(self) -> bool:
        frame = self.decoded
        if frame.colorspace not in LUMA_SHARES:
            return False
        if self.on_gpu:
            is_nv12 = bool(frame.sw_format and frame.sw_format.name == "nv12")
            return is_nv12 and not (self.turns or self.is_mirrored)
        return frame.format.name in PLANAR and frame.planes[0].line_size > 0

    def _converted(self, pixels: str, width: int) -> av.VideoFrame:
        try:
            return self.decoded.reformat(
                width,
                self.decoded.height,
                pixels,
                dst_colorspace=None if pixels == "rgb24" else Colorspace.ITU601,
                dst_color_range=ColorRange.JPEG,
                threads=1,
            )
        except OSError as error:
            raise Failure(UNCONVERTIBLE) from error

    def _upright(self, stored: NDArray[Any]) -> Pixels:
        if not (self.turns or self.is_mirrored):
            return stored
        return np.rot90(stored[::-1] if self.is_mirrored else stored, self.turns).copy()


def _is_mirrored(frame: av.VideoFrame) -> bool:
    """Then its `rotation` is what is left to do once its rows are reversed."""
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return False
    a, b, _, c, d = struct.unpack_from("5i", bytes(matrix))
    return bool(a * d < b * c)


def _array(plane: Any) -> Pixels:
    return np.ndarray((plane.height, plane.width), np.uint8, plane, 0, (plane.line_size, 1))
