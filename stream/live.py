"""Cameras: the newest frame wins, and a lost connection is made again, for ever."""

import logging
import random
import sys
import threading
import time
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from pathlib import Path

import av
from av.container import InputContainer

from stream.clock import Lag, MediaClock, Pace, RateLimit
from stream.errors import Failure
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
from stream.messages import CameraStatus
from stream.recording import open_file
from stream.source import Source

log = logging.getLogger(__name__)

OPEN_SECONDS, READ_SECONDS = 8.0, 8.0
RETRY_SECONDS = (0.5, 1, 2, 4)
REFUSED_RETRY_SECONDS = 60
"""Cameras lock an account after a few wrong passwords."""
MAX_LAG_SECONDS, CAUGHT_UP_READS = 2.0, 5
NO_FRAME_SECONDS = 30
"""Key frames may be 10 s apart."""

_PROTOCOLS = {"rtsp": "rtsp,rtsps,rtp,srtp,tcp,tls", "http": "http,https,tcp,tls,crypto"}
_WEBCAMS = {"linux": "v4l2", "darwin": "avfoundation"}
_REFUSED = (av.error.HTTPUnauthorizedError, av.error.HTTPForbiddenError)
_CAUSES: list[tuple[type[Exception] | tuple[type[Exception], ...], str]] = [
    (_REFUSED, "it refused the user or password; check both"),
    (
        av.error.HTTPNotFoundError,
        "it has no stream at that path; check the path, or the relay's camera",
    ),
    (ConnectionRefusedError, "it refused the connection; check the port"),
    ((av.error.ExitError, TimeoutError), "it stopped answering; check its network"),
    (FileNotFoundError, "there is no such device; check that it is plugged in"),
    (EOFError, "the stream ended"),
]


def connect(source: Source, gpu: int | None = None) -> AbstractContextManager[InputContainer]:
    if source.kind == "loop":
        return open_file(Path(source.location), gpu)
    if source.kind == "webcam":
        numbered = source.location.isdigit() and sys.platform == "linux"
        return av.open("/dev/video" * numbered + source.location, "r", _WEBCAMS.get(sys.platform))
    options = {"protocol_whitelist": _PROTOCOLS[source.kind], "analyzeduration": "500000"}
    options |= OWN_TIMESTAMPS
    if source.kind == "rtsp":
        options |= {"rtsp_transport": "tcp", "allowed_media_types": "video", "fpsprobesize": "0"}
    deadline, timeout = time.monotonic() + OPEN_SECONDS, (OPEN_SECONDS, READ_SECONDS)
    try:
        return av.open(
            source.location,
            "r",
            container_options=options,
            timeout=timeout,
            metadata_errors="replace",
            hwaccel=gpu_decoder(gpu),
        )
    except av.InvalidDataError as error:  # RTSP reports an answer that never came as a bad one.
        if time.monotonic() < deadline:
            raise
        raise TimeoutError from error


def explain(error: Exception) -> str:
    """Why a source failed. FFmpeg's own message holds the URL, so it is never used."""
    for kinds, cause in _CAUSES:
        if isinstance(error, kinds):
            return cause
    if isinstance(error, Failure):
        return str(error)
    if isinstance(error, NoVideo):
        return f"{error}; check the path"
    return str(getattr(error, "strerror", None) or type(error).__name__).lower()


class LiveReader:
    """`run` reads on a thread of its own; another thread calls `wait` and `take` in turn."""

    def __init__(
        self,
        name: str,
        source: Source,
        *,
        max_fps: float | None,
        first_number: int = 0,
        after_seconds: float | None = None,
        gpu: int | None = None,
        depth: int = 1,
    ) -> None:
        """It decodes on `gpu`, and `depth` frames may wait to be taken."""
        self.gpu, self.on_gpu = gpu, False
        self.name, self.source, self.number = name, source, first_number
        self.clock, self.lag, self.limit = MediaClock(after_seconds), Lag(), RateLimit(max_fps)
        self.stopped, self.changed = threading.Event(), threading.Condition()
        self.newest: deque[Frame] = deque(maxlen=depth)
        self.counts: Counter[str] = Counter()
        self.up, self.problem, self.lag_seconds = False, "", 0.0
        self.last_frame_at = time.monotonic()

    def run(self) -> None:
        failures = 0
        while not self.stopped.is_set():
            before = self.number
            try:
                with connect(self.source, self.gpu) as container:
                    self._read(container)
            except Exception as error:  # Whatever it was, the camera is tried again.
                failures = 0 if self.number > before else failures + 1
                delay = RETRY_SECONDS[min(failures, len(RETRY_SECONDS) - 1)]
                self._go_down(explain(error))
                self.stopped.wait(
                    (REFUSED_RETRY_SECONDS if isinstance(error, _REFUSED) else delay)
                    * random.uniform(0.8, 1.2)
                )
                self._count("reconnects")

    def stop(self) -> None:
        """A read in progress cannot be interrupted: its thread ends by the deadline."""
        self.stopped.set()
        with self.changed:
            self.changed.notify()

    def wait(self) -> bool:
        """Until there is a frame to take; false once stopped."""
        with self.changed:
            self.changed.wait_for(lambda: self.newest or self.stopped.is_set())
        return not self.stopped.is_set()

    def take(self) -> list[Frame]:
        """The newest frames, oldest first."""
        with self.changed:
            frames = list(self.newest)
            self.newest.clear()
        return frames

    def status(self) -> CameraStatus:
        """Its counts are those since the last call."""
        with self.changed:
            counts, self.counts = self.counts, Counter()
        return CameraStatus(
            camera=self.name,
            up=self.up,
            problem=self.problem,
            lag_seconds=self.lag_seconds,
            decoder="nvdec" if self.on_gpu else "software",
            reconnects=counts.pop("reconnects", 0),
            skipped=counts.pop("skipped", 0),
            dropped=dict(counts),
        )

    def _count(self, what: str) -> None:
        with self.changed:
            self.counts[what] += 1

    def _go_down(self, problem: str) -> None:
        if problem != self.problem and not self.stopped.is_set():
            log.warning("%s (%s) is down: %s", self.name, self.source, problem)
        self.up, self.problem, self.lag_seconds = False, problem, 0

    def _read(self, container: InputContainer) -> None:
        stream = video_stream(container, threads=1)
        aspect, is_loop, is_first = pixel_aspect(stream), self.source.kind == "loop", True
        # Motion JPEG over HTTP has no timestamps; FFmpeg makes some up at 25 a second.
        stamped = is_loop or container.format.name not in ("mpjpeg", "mjpeg")
        pace = Pace() if is_loop or container.format.name == "hls" or container.duration else None
        for decoded, received in self._decode(container, stream):
            decode_seconds = time.monotonic() - received
            if is_first:
                self.clock.restart(float(stream.guessed_rate or 0), received - self.last_frame_at)
                self.lag, is_first = Lag(), False
            seconds = self.clock.tick(stamp_seconds(decoded, stream) if stamped else received)
            if pace:
                self.stopped.wait(pace.wait_seconds(time.monotonic(), seconds))
                received = time.monotonic() - decode_seconds
            self.lag_seconds = self.lag.measure(received, seconds)
            if self.limit.admits(seconds):
                self._offer(
                    Frame(
                        number=self.number,
                        pts_seconds=seconds,
                        time=datetime.now(UTC),
                        received=received,
                        image=Image(decoded, aspect),
                        stage_seconds={"decode": decode_seconds},
                    )
                )
            else:
                self._count("skipped")
            self._note_frame(on_gpu=decoded.format.name == "cuda")
        if not is_loop or is_first:
            raise EOFError

    def _decode(
        self, container: InputContainer, stream: av.VideoStream
    ) -> Iterator[tuple[av.VideoFrame, float]]:
        skipping, waits = False, 0
        asked = shown = connected = time.monotonic()
        for packet in packets(container):
            received = time.monotonic()
            if self.stopped.is_set():
                return
            if received - shown > NO_FRAME_SECONDS:
                raise NoVideo("it sends data, but no picture that can be decoded")
            if packet.stream.index != stream.index:
                continue
            # Reads wait only when no packet does. Then any lag is the camera's pause, not a backlog.
            waits = waits + 1 if received - asked > 0.002 else 0
            if waits > CAUGHT_UP_READS and self.lag_seconds > MAX_LAG_SECONDS:
                self.lag = Lag()
            behind = self.lag_seconds > MAX_LAG_SECONDS and not waits
            skipping = (skipping or behind) and not packet.is_keyframe
            try:
                for decoded in [] if skipping else stream.decode(packet):
                    shown = received
                    yield decoded, received
            except av.FFmpegError:
                if shown > connected:  # Before the first key frame, errors are to be expected.
                    self._lose("corrupt")
            if skipping:
                self._lose("lag")
            asked = time.monotonic()

    def _lose(self, reason: str) -> None:
        self.number += 1
        self._count(reason)

    def _note_frame(self, *, on_gpu: bool) -> None:
        if not self.up:
            log.info("%s (%s) is up", self.name, self.source)
            if self.gpu is not None and not on_gpu:
                log.warning("%s: the GPU cannot decode its stream, so the CPU does", self.name)
        self.up, self.problem, self.last_frame_at = True, "", time.monotonic()
        self.number, self.on_gpu = self.number + 1, on_gpu

    def _offer(self, frame: Frame) -> None:
        with self.changed:
            if len(self.newest) == self.newest.maxlen:
                self.counts["busy"] += 1
            self.newest.append(frame)
            self.changed.notify()
