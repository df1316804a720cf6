"""A decoded frame, and what files and cameras have in common in getting it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import av
from av.codec.hwaccel import HWAccel
from av.container import InputContainer
from av.stream import Disposition

from stream.image import Image, Pixels

MAX_PIXELS = 8192 * 8192


class NoVideo(Exception):
    """The source opened, and has no moving picture."""


@dataclass(frozen=True, kw_only=True)
class Frame:
    number: int
    pts_seconds: float
    """Media time: it starts at 0 and always rises."""
    time: datetime | None
    received: float
    """When its packet was read, on the monotonic clock."""
    image: Image
    stage_seconds: dict[str, float] = field(default_factory=dict)

    @classmethod
    def of(cls, picture: Pixels, number: int = 0, pts_seconds: float = 0) -> "Frame":
        image = Image(av.VideoFrame.from_ndarray(picture, "rgb24"))
        return cls(number=number, pts_seconds=pts_seconds, time=None, received=0, image=image)

    @property
    def size(self) -> tuple[int, int]:
        return self.image.size

    @property
    def picture(self) -> Pixels:
        return self.image.rgb


@contextmanager
def timing(stage: str, *frames: Frame) -> Iterator[None]:
    """Frames that go through a stage together share its time."""
    start = time.perf_counter()
    yield
    each = (time.perf_counter() - start) / len(frames)
    for frame in frames:
        frame.stage_seconds[stage] = frame.stage_seconds.get(stage, 0) + each


OWN_TIMESTAMPS = {"fflags": "-genpts"}
"""PyAV has FFmpeg make up missing ones, which come out in the wrong order with B-frames."""


def stamp_seconds(frame: av.VideoFrame, stream: av.VideoStream) -> float | None:
    """AVI has only decoding times, and a bare stream has none."""
    stamp = frame.dts if frame.pts is None else frame.pts
    return None if stamp is None or stream.time_base is None else float(stamp * stream.time_base)


def packets(container: InputContainer) -> Iterator["av.Packet[Any]"]:
    """Of all streams, so that no read can wait unseen while only sound arrives."""
    # If a stream began mid-way, PyAV 18 trips over it at the end, after flushing the others.
    with suppress(IndexError):
        yield from container.demux()


def video_stream(container: InputContainer, threads: int) -> av.VideoStream:
    """The largest moving picture. FFmpeg also offers a song's cover, and text files, as video."""
    streams = [
        stream
        for stream in container.streams.video
        if stream.codec_context is not None
        and Disposition.attached_pic not in stream.disposition
        and stream.codec_context.name not in ("ansi", "bintext")
    ]
    if not streams:
        raise NoVideo(
            "it holds sound but no video" if container.streams.audio else "it holds no video"
        )
    stream = max(streams, key=lambda stream: stream.width * stream.height)
    stream.codec_context.options = {"max_pixels": str(MAX_PIXELS)}
    stream.codec_context.thread_count = threads
    stream.codec_context.thread_type = "AUTO"
    return stream


def pixel_aspect(stream: av.VideoStream) -> float:
    aspect = float(stream.sample_aspect_ratio or 1)
    return aspect if 0.25 <= aspect <= 4 else 1


def gpu_decoder(gpu: int | None) -> HWAccel | None:
    """NVDEC, with its frames left on the GPU. What it cannot decode falls to software."""
    return None if gpu is None else HWAccel("cuda", str(gpu), is_hw_owned=True)
