"""Cameras: the newest frame wins, and a lost connection is made again, for ever."""

import errno
import logging
import math
import random
import ssl
import sys
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import av
from av.container import InputContainer

from stream.clock import Lag, MediaClock, Pace, RateLimit, Slack
from stream.decoder import DEMUXING, Decoder, NoVideo, Packet, gpu_decoder
from stream.errors import Failure
from stream.frames import Frame
from stream.messages import CameraStatus, Handover
from stream.recording import open_file
from stream.source import Source

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Patience:
    """In seconds."""

    open: float = 8
    read: float = 8
    picture: float = 30
    """While data comes and gives none. Key frames may be 10 s apart."""
    key_frame: float = 3
    """The same, after a key frame that gave none on a connection that used to: the codec changed."""
    lag: float = 2


PATIENCE, AFRESH = Patience(), Handover()
RETRY_SECONDS = (0.5, 1, 2, 4)
"""From the start of one attempt to that of the next."""
REFUSED_RETRY_SECONDS = 60
"""Cameras lock an account after a few wrong passwords."""
NO_PICTURE = "it sends data, but no picture that can be decoded; check its codec"
NO_STREAM = "it gave no stream; check the URL's scheme, host, port and path"
NOT_TRUSTED = (
    "it gave no stream, or its certificate is not trusted; check the URL, "
    "or set check_certificate to false for a camera that signs its own"
)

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


def connect(
    source: Source, gpu: int | None = None, patience: Patience = PATIENCE
) -> AbstractContextManager[InputContainer]:
    if source.kind == "loop":
        return open_file(Path(source.location), gpu)
    if source.kind == "webcam":
        numbered = source.location.isdigit() and sys.platform == "linux"
        return av.open("/dev/video" * numbered + source.location, "r", _WEBCAMS.get(sys.platform))
    options = {"protocol_whitelist": _PROTOCOLS[source.kind], "analyzeduration": "500000"}
    options |= DEMUXING | _tls_options(source)
    if source.kind == "rtsp":
        options |= {"rtsp_transport": "tcp", "allowed_media_types": "video", "fpsprobesize": "0"}
    deadline, timeout = time.monotonic() + patience.open, (patience.open, patience.read)
    try:
        return av.open(
            source.location,
            "r",
            container_options=options,
            timeout=timeout,
            hwaccel=gpu_decoder(gpu),
        )
    except av.FFmpegError as error:
        # These two stand for an unknown name, a failed handshake, a web page and much else.
        if not isinstance(error, av.InvalidDataError) and error.errno != errno.EIO:
            raise
        if time.monotonic() >= deadline:
            raise TimeoutError from error
        raise Failure(NOT_TRUSTED if source.needs_trust else NO_STREAM) from error


def _tls_options(source: Source) -> dict[str, str]:
    """FFmpeg checks nothing unless asked to, and knows neither SSL_CERT_FILE nor every system's list."""
    authorities = ssl.get_default_verify_paths().cafile
    listed = {"ca_file": authorities} if authorities else {}
    return {"tls_verify": str(int(source.check_certificate))} | listed


def explain(error: Exception) -> str:
    """Why a source failed. FFmpeg's own message holds the URL, so it is never used."""
    for kinds, cause in _CAUSES:
        if isinstance(error, kinds):
            return cause
    if isinstance(error, Failure):
        return str(error)
    if isinstance(error, NoVideo):
        return f"{error}; check the path"
    if getattr(error, "errno", None) == errno.EIO:
        return "the stream ended"
    return str(getattr(error, "strerror", None) or type(error).__name__).lower()


def retry_seconds(error: Exception, failures: int, spent_seconds: float) -> float:
    step = RETRY_SECONDS[min(failures, len(RETRY_SECONDS) - 1)]
    delay = REFUSED_RETRY_SECONDS if isinstance(error, _REFUSED) else step
    return max(delay - spent_seconds, RETRY_SECONDS[0]) * random.uniform(0.8, 1.2)


class LiveReader:
    """`run` reads on a thread of its own; others call `when_ready` and `take` in turn."""

    def __init__(
        self,
        name: str,
        source: Source,
        *,
        max_fps: float | None,
        handover: Handover = AFRESH,
        gpu: int | None = None,
        depth: int = 1,
        patience: Patience = PATIENCE,
    ) -> None:
        """It decodes on `gpu`, and `depth` frames may wait to be taken."""
        self.gpu, self.on_gpu, self.patience = gpu, False, patience
        self.name, self.source, self.number = name, source, handover.counted
        self.clock, self.limit = MediaClock(handover.after_seconds), RateLimit(max_fps)
        self.lag, self.pace = Lag(), Pace()
        self.stopped, self.lock = threading.Event(), threading.Lock()
        self.on_ready: Callable[[], object] | None = None
        self.newest: deque[Frame] = deque(maxlen=depth)
        self.counts: Counter[str] = Counter()
        self.up, self.problem, self.lag_seconds = False, "", 0.0
        self.last_frame_at = time.monotonic()
        self.is_taking_over = handover.was_up
        """From another reader, whose restart also costs the frames before the first key frame."""
        self._lose("restart", handover.missed)

    def run(self) -> None:
        failures = 0
        while not self.stopped.is_set():
            before, began = self.number, time.monotonic()
            try:
                with connect(self.source, self.gpu, self.patience) as container:
                    self._read(Decoder(container))
            except Exception as error:  # Whatever it was, the camera is tried again.
                failures, self.is_taking_over = 0 if self.number > before else failures + 1, False
                self._go_down(explain(error))
                self.stopped.wait(retry_seconds(error, failures, time.monotonic() - began))
                self._count("reconnects")

    def stop(self) -> None:
        """A read in progress cannot be interrupted: its thread ends by the deadline."""
        self.stopped.set()
        self._call_if_ready()

    def when_ready(self, call: Callable[[], object]) -> None:
        """Call it once, on any thread, as soon as there is a frame to take or this is stopped."""
        self.on_ready = call
        self._call_if_ready()

    def take(self) -> list[Frame]:
        """The newest frames, oldest first."""
        with self.lock:
            frames = list(self.newest)
            self.newest.clear()
        return frames

    def drop(self, frames: int) -> None:
        """That many were taken, and got no result."""
        self._count("restart", frames)

    def status(self) -> CameraStatus:
        """Its counts are those since the last call."""
        with self.lock:
            counts, self.counts = self.counts, Counter()
        # A webcam's driver has no deadline, and neither has PyAV while it reads a hidden stream.
        if self.up and time.monotonic() - self.last_frame_at > self.patience.picture:
            self._go_down("it gives no more pictures; check the camera")
        return CameraStatus(
            camera=self.name,
            up=self.up and not self.stopped.is_set(),
            problem=self.problem,
            lag_seconds=self.lag_seconds,
            decoder="nvdec" if self.on_gpu else "software",
            reconnects=counts.pop("reconnects", 0),
            skipped=counts.pop("skipped", 0),
            dropped=dict(+counts),
        )

    def _count(self, what: str, count: int = 1) -> None:
        with self.lock:
            self.counts[what] += count

    def _go_down(self, problem: str) -> None:
        if problem != self.problem and not self.stopped.is_set():
            log.warning("%s (%s) is down: %s", self.name, self.source, problem)
        self.up, self.problem, self.lag_seconds = False, problem, 0

    def _read(self, decoder: Decoder) -> None:
        container, is_loop, is_first = decoder.container, self.source.kind == "loop", True
        # Motion JPEG over HTTP has no timestamps; FFmpeg makes some up at 25 a second.
        is_stamped = is_loop or container.format.name not in ("mpjpeg", "mjpeg")
        is_paced = is_loop or container.format.name == "hls" or container.duration
        self._forget_lag()
        for decoded, received in self._decode(decoder):
            decode_seconds = time.monotonic() - received
            if is_first:
                self.clock.restart(decoder.declared_fps, received - self.last_frame_at)
                is_first = False
            seconds = self.clock.tick(decoder.stamp_seconds(decoded) if is_stamped else received)
            arrived = received
            if is_paced:
                self.stopped.wait(self.pace.wait_seconds(time.monotonic(), seconds))
                # Else one slow decode, as a GPU's first is, would make all later frames look late.
                arrived = time.monotonic()
                received = arrived - decode_seconds
            self.lag_seconds = self.lag.measure(arrived, seconds)
            if self.limit.admits(seconds):
                self._offer(
                    Frame(
                        number=self.number,
                        pts_seconds=seconds,
                        time=datetime.now(UTC),
                        received=received,
                        image=decoder.image(decoded),
                        stage_seconds={"decode": decode_seconds},
                    )
                )
            else:
                self._count("skipped")
            self._note_frame(on_gpu=decoded.format.name == "cuda")
        if not is_loop or is_first:
            raise EOFError

    def _decode(self, decoder: Decoder) -> Iterator[tuple[av.VideoFrame, float]]:
        has_shown, picture_due, before_key_frame = False, math.inf, self.is_taking_over
        for packet, received, is_wanted in self._packets(decoder):
            if received > picture_due:
                raise Failure(NO_PICTURE)
            if is_wanted and (before_key_frame := before_key_frame and not packet.is_keyframe):
                self._lose("restart")
            is_telling = has_shown and is_wanted and packet.is_keyframe
            allowed = self.patience.key_frame if is_telling else self.patience.picture
            picture_due = min(picture_due, received + allowed)
            try:
                frames = decoder.decode(packet) if is_wanted else []
            except av.FFmpegError:
                if has_shown:  # Before the first key frame, errors are to be expected.
                    self._lose("corrupt")
                continue
            for decoded in frames:
                has_shown, picture_due, before_key_frame = True, math.inf, False
                yield decoded, received

    def _packets(self, decoder: Decoder) -> Iterator[tuple[Packet, float, bool]]:
        """Each with its arrival, and whether to decode it: not sound, nor a backlog."""
        slack, is_skipping, asked, worked = Slack(), False, time.monotonic(), 0.0
        for packet in decoder.packets():
            received = time.monotonic()
            if self.stopped.is_set():
                return
            if received - asked > self.patience.read:  # FFmpeg gave up, and flushed its parser.
                raise TimeoutError
            slack.note(received - asked, worked)
            if is_video := decoder.owns(packet):
                if self.lag_seconds > self.patience.lag and slack.is_spare:
                    self._forget_lag()
                is_behind = is_skipping or self.lag_seconds > self.patience.lag
                if is_skipping := is_behind and not packet.is_keyframe:
                    self._lose("lag")
            yield packet, received, is_video and not is_skipping
            asked = time.monotonic()
            worked = asked - received

    def _forget_lag(self) -> None:
        self.lag, self.pace, self.lag_seconds = Lag(), Pace(), 0

    def _lose(self, reason: str, frames: int = 1) -> None:
        self.number += frames
        self._count(reason, frames)

    def _note_frame(self, *, on_gpu: bool) -> None:
        if not self.up:
            log.info("%s (%s) is up", self.name, self.source)
            if self.gpu is not None and not on_gpu:
                log.warning("%s: the GPU cannot decode its stream, so the CPU does", self.name)
        self.up, self.problem, self.last_frame_at = True, "", time.monotonic()
        self.number, self.on_gpu = self.number + 1, on_gpu

    def _offer(self, frame: Frame) -> None:
        with self.lock:
            if len(self.newest) == self.newest.maxlen:
                self.counts["busy"] += 1
            self.newest.append(frame)
        self._call_if_ready()

    def _call_if_ready(self) -> None:
        with self.lock:
            if not (self.on_ready and (self.newest or self.stopped.is_set())):
                return
            call, self.on_ready = self.on_ready, None
        call()
