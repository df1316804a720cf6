"""Cameras: the newest frame wins, and a lost connection is made again, for ever."""

import logging
import math
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from datetime import UTC, datetime

import av

from stream.clock import MAX_JUMP_SECONDS, Lag, MediaClock, Pace, RateLimit, Slack
from stream.connecting import PATIENCE, Patience, connect, explain, retry_seconds
from stream.decoder import Decoder, Packet
from stream.errors import Failure
from stream.frames import Frame
from stream.messages import CameraStatus, Handover
from stream.source import Source

log = logging.getLogger(__name__)

AFRESH = Handover()
NO_PICTURE = "it sends data, but no picture that can be decoded; check its codec"
REPEATS = "it repeats video that has been played; check its encoder"
KEPT_KEY_FRAMES = 5000
JITTER_SECONDS = 2
"""A camera's timestamps may leap this much further than the time that has passed here."""


class Played:
    """The groups of pictures that an HLS playlist has given. It still lists them to the next
    connection, and goes on doing so after its encoder has died."""

    def __init__(self) -> None:
        self.key_frames: deque[int] = deque(maxlen=KEPT_KEY_FRAMES)
        self.is_repeating = False

    def has(self, packet: Packet) -> bool:
        """It takes a connection's packets in order."""
        if packet.is_keyframe:
            mark = hash((packet.pts, bytes(packet)))
            self.is_repeating = mark in self.key_frames
            if not self.is_repeating:
                self.key_frames.append(mark)
        return self.is_repeating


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
        self.lag, self.pace, self.slack, self.played = Lag(), Pace(), Slack(), Played()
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
            before, began, self.played.is_repeating = self.number, time.monotonic(), False
            try:
                with connect(self.source, self.gpu, self.patience) as container:
                    self._read(Decoder(container))
            except Exception as error:  # Whatever it was, the camera is tried again.
                failures, self.is_taking_over = 0 if self.number > before else failures + 1, False
                self._go_down(REPEATS if self.played.is_repeating else explain(error))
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
        is_stamped = is_loop or container.format.name not in ("mpjpeg", "mjpeg", "jpeg_pipe")
        is_paced = self._is_paced(decoder)
        delay = Lag()  # Unlike `self.lag`, it is never forgotten within a connection.
        self._forget_lag()
        for decoded, received in self._decode(decoder):
            decode_seconds = time.monotonic() - received
            if is_first:
                self.clock.restart(decoder.declared_fps, received - self.last_frame_at)
                is_first = False
            stamp = decoder.stamp_seconds(decoded) if is_stamped else received
            unspent = math.inf if is_paced else delay.measure(received, self.clock.seconds or 0)
            seconds = self.clock.tick(stamp, min(unspent + JITTER_SECONDS, MAX_JUMP_SECONDS))
            delay.measure(received, seconds)  # This frame may be the least delayed so far.
            arrived = received
            if is_paced:
                self.stopped.wait(self.pace.wait_seconds(time.monotonic(), seconds))
                # Else one slow decode, as a GPU's first is, would make all later frames look late.
                arrived = time.monotonic()
                received = arrived - decode_seconds
            # Without stamps, it is at most as far behind as it has been without a rest.
            self.lag_seconds = (
                self.lag.measure(arrived, seconds) if is_stamped else self.slack.busy_seconds
            )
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
        self.stopped.wait(self.clock.step_seconds)  # The next lap's first frame does not wait.

    def _is_paced(self, decoder: Decoder) -> bool:
        """Whether it comes as fast as it is read."""
        container = decoder.container
        return (
            self.source.kind == "loop" or container.format.name == "hls" or bool(container.duration)
        )

    def _decode(self, decoder: Decoder) -> Iterator[tuple[av.VideoFrame, float]]:
        has_shown, picture_due, before_key_frame = False, math.inf, self.is_taking_over
        for packet, received, is_wanted in self._packets(decoder):
            if received > picture_due:
                raise Failure(NO_PICTURE)
            if is_wanted and packet.is_keyframe:
                before_key_frame = False
            elif is_wanted and before_key_frame:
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
        """Each with its arrival, and whether to decode it: not sound, a repeat or a backlog."""
        is_hls, is_paced = decoder.container.format.name == "hls", self._is_paced(decoder)
        self.slack, asked, worked = Slack(), time.monotonic(), 0.0
        is_skipping = was_key = False
        for packet in decoder.packets():
            received = time.monotonic()
            if self.stopped.is_set():
                return
            if received - asked > self.patience.read:  # FFmpeg gave up, and flushed its parser.
                raise TimeoutError
            self.slack.note(received - asked, worked)
            if is_video := decoder.owns(packet) and not (is_hls and self.played.has(packet)):
                if self.lag_seconds > self.patience.lag and self.slack.is_spare:
                    self._forget_lag()
                is_late = self.lag_seconds > self.patience.lag
                if packet.is_keyframe:  # Motion JPEG has no other kind to skip.
                    is_skipping = is_late and was_key and not is_paced
                else:
                    is_skipping |= is_late
                was_key = packet.is_keyframe
                if is_skipping:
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
