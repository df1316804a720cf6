"""H.264 in MP4, which every browser plays."""

from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
from av.video.reformatter import Colorspace

from stream.image import Pixels

TICKS_PER_SECOND = 90_000
FRAGMENTS = {
    "movflags": "frag_keyframe+empty_moov+default_base_moof",
    "frag_duration": "1000000",
    "flush_packets": "1",
}
"""Each second of video reaches the file as soon as it is whole."""
MAX_STEP_SECONDS = 3600
"""MP4 has 32 bits for a frame's length in ticks, so a longer gap is cut to this."""


class VideoWriter:
    """The first picture sets the size. A `fragmented` file plays even if it is never closed."""

    def __init__(self, path: Path, *, fragmented: bool) -> None:
        muxing = FRAGMENTS if fragmented else {"movflags": "faststart"}
        self.container = av.open(f"file:{path}", "w", "mp4", muxing)
        options = {"preset": "ultrafast", "crf": "26", "g": "60", "threads": "1"}
        self.stream = self.container.add_stream(
            "libx264", options=options, time_base=Fraction(1, TICKS_PER_SECOND)
        )
        self.start_seconds: float | None = None
        self.last_pts, self.can_flush = -1, False

    def write(self, picture: Pixels, seconds: float) -> None:
        codec = self.stream.cctx
        if self.start_seconds is None:
            self.start_seconds = seconds
            # 4:2:0 needs even sides.
            codec.height, codec.width = (side + side % 2 for side in picture.shape[:2])
            codec.colorspace = Colorspace.ITU601
        if picture.shape[:2] != (codec.height, codec.width):
            picture = np.asarray(cv2.resize(picture, (codec.width, codec.height)))
        # Ten times as fast as FFmpeg's own conversion.
        planes = np.asarray(cv2.cvtColor(picture, cv2.COLOR_RGB2YUV_I420), np.uint8)
        frame = av.VideoFrame.from_numpy_buffer(planes, "yuv420p")
        late_seconds = seconds - self.start_seconds - self.last_pts / TICKS_PER_SECOND
        self.start_seconds += max(late_seconds - MAX_STEP_SECONDS, 0)
        pts = max(round((seconds - self.start_seconds) * TICKS_PER_SECOND), self.last_pts + 1)
        frame.pts, frame.time_base, self.last_pts = pts, Fraction(1, TICKS_PER_SECOND), pts
        self.can_flush = False  # A file whose header could not be written takes nothing more.
        self.container.mux(self.stream.encode(frame))
        self.can_flush = True

    def close(self) -> None:
        with self.container:
            if self.can_flush:
                self.container.mux(self.stream.encode(None))
