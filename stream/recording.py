"""Video files: every frame, in order."""

import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

import av
from av.container import InputContainer

from stream.clock import MediaClock
from stream.errors import BadInput, Failure
from stream.frames import (
    OWN_TIMESTAMPS,
    Frame,
    NoVideo,
    gpu_decoder,
    packets,
    pixel_aspect,
    stamp_seconds,
    video_stream,
)
from stream.image import Image

log = logging.getLogger(__name__)

MISSING_SECONDS = 1.0
"""A file that ends this long before its header says has been cut short."""


@contextmanager
def open_file(path: Path, gpu: int | None = None) -> Iterator[InputContainer]:
    """FFmpeg gets the bytes and no protocol, so a playlist cannot make it open anything else."""
    with (
        path.open("rb") as file,
        av.open(
            file,
            "r",
            container_options={"protocol_whitelist": "none", **OWN_TIMESTAMPS},
            metadata_errors="replace",
            hwaccel=gpu_decoder(gpu),
        ) as container,
    ):
        yield container


def read_recording(
    path: Path, *, start: datetime | None = None, threads: int = 1, gpu: int | None = None
) -> Iterator[Frame]:
    """Raises `BadInput` if no frame can be had, and `Failure` after the last frame of a damaged file."""
    number, damage = 0, list[str]()
    with ExitStack() as stack:
        try:
            container = stack.enter_context(open_file(path, gpu))
            stream = video_stream(container, threads)
        except (av.FFmpegError, OSError, NoVideo) as error:
            raise BadInput(f"cannot read {path}: {_cause(path, error)}") from error
        aspect, clock = pixel_aspect(stream), MediaClock()
        clock.restart(float(stream.guessed_rate or 0))
        asked = time.monotonic()
        for decoded in decode(container, stream, damage):
            try:
                seconds, image = clock.tick(stamp_seconds(decoded, stream)), Image(decoded, aspect)
            except Failure as error:
                raise (Failure if number else BadInput)(f"cannot read {path}: {error}") from error
            if gpu is not None and not number and not image.on_gpu:
                log.warning("%s: the GPU cannot decode %s, so the CPU does", path, stream.name)
            yield Frame(
                number=number,
                pts_seconds=seconds,
                time=start and start + timedelta(seconds=seconds),
                received=asked,
                image=image,
                stage_seconds={"decode": time.monotonic() - asked},
            )
            number, asked = number + 1, time.monotonic()
    if number == 0:
        raise BadInput(
            f"cannot read {path}: no frame of it can be decoded; check that a player shows it"
        )
    if damage:
        raise Failure(f"{path} {damage[0]}; the results of its {number} readable frames are kept")


def _cause(path: Path, error: Exception) -> str:
    if isinstance(error, NoVideo):
        return f"{error}; give a video file"
    if isinstance(error, OSError) and not isinstance(error, av.FFmpegError) and error.filename:
        return f"{str(error.strerror).lower()}; check the path"
    if path.stat().st_size == 0:
        return "the file is empty; copy it again"
    return "it is not a video, or its header is missing; check that a player shows it"


def decode(
    container: InputContainer, stream: av.VideoStream, damage: list[str]
) -> Iterator[av.VideoFrame]:
    """All that can be decoded. What went wrong on the way is added to `damage`."""
    count, end, torn = 0, 0.0, False
    try:
        for packet in packets(container):
            if (
                stamp := packet.dts if packet.pts is None else packet.pts
            ) is not None and packet.time_base is not None:
                end = max(end, float((stamp + (packet.duration or 0)) * packet.time_base))
            torn = packet.is_corrupt if packet.size else torn
            if packet.stream.index != stream.index:
                continue
            try:
                frames = stream.decode(packet)
            except av.FFmpegError:
                # A recording may start between key frames, which is no damage.
                damage += [f"is damaged after frame {count - 1}"] if count and not damage else []
                continue
            count += len(frames)
            yield from frames
    except (av.FFmpegError, OSError):
        yield from stream.decode(None)
        torn = True
    declared = (container.duration or 0) / av.time_base
    if 0 < end < declared - MISSING_SECONDS:
        damage.insert(0, f"breaks off at {end:.1f} s of {declared:.1f} s")
    elif torn:
        damage.append(f"breaks off at {end:.1f} s")


@dataclass(frozen=True)
class Probe:
    height: int
    width: int
    frames: int | None
    """As the header has it: good for a progress bar, and for nothing else."""


def probe(path: Path) -> Probe:
    """Raises `BadInput` unless the file has a frame that decodes."""
    height, width = next(read_recording(path)).size
    with open_file(path) as container:
        stream = video_stream(container, 1)
        seconds = (container.duration or 0) / av.time_base
        return Probe(
            height, width, stream.frames or round(seconds * (stream.guessed_rate or 0)) or None
        )
