"""Cameras: the newest frame wins, and a lost connection is made again, for ever."""

import logging
import math
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from datetime import UTC, datetime

import av

from stream.clock import MAX_JUMP_SECONDS, Backlog, Lag, MediaClock, RateLimit
from stream.connecting import PATIENCE, Patience, connect, explain, retry_seconds
from stream.decoder import Decoder, Packet
from stream.errors import Failure
from stream.frames import Frame
from stream.image import Image
from stream.messages import CameraStatus, Handover
from stream.newest import Newest
from stream.reads import Reads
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
        self.newest, self.played, self.backlog = Newest(depth), Played(), Backlog(patience.lag)
        self.stopped, self.lock = threading.Event(), threading.Lock()
        self.reads, self.counts = Reads(), Counter[str]()
        self.up, self.problem = False, ""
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
                failures = 0 if self.number > before else failures + 1
                self.is_taking_over = False
                self._go_down(REPEATS if self.played.is_repeating else explain(error))
                self.stopped.wait(retry_seconds(error, failures, time.monotonic() - began))
                self._count("reconnects")

    def stop(self) -> None:
        """A read in progress cannot be interrupted: its thread ends by the deadline."""
        self.stopped.set()
        self.newest.close()
        self.reads.starve(after_seconds=1)  # Nobody asks for the status from now on.

    def when_ready(self, call: Callable[[], object]) -> None:
        """Call it once, on any thread, as soon as there is a frame to take or this is stopped."""
        self.newest.when_ready(call)

    def take(self) -> list[Frame]:
        """The newest frames, oldest first."""
        return self.newest.take()

    def drop(self, frames: int) -> None:
        """That many were taken, and got no result."""
        self._count("restart", frames)

    def status(self) -> CameraStatus:
        """Its counts are those since the last call."""
        with self.lock:
            counts, self.counts = self.counts, Counter()
        self.reads.starve(self.patience.read)
        # A webcam's driver has no deadline.
        if self.up and time.monotonic() - self.last_frame_at > self.patience.picture:
            self._go_down("it gives no more pictures; check the camera")
        return CameraStatus(
            camera=self.name,
            up=self.up and not self.stopped.is_set(),
            problem=self.problem,
            lag_seconds=self.backlog.seconds if self.up else 0,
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
        self.up, self.problem = False, problem

    def _read(self, decoder: Decoder) -> None:
        is_loop, form = self.source.kind == "loop", decoder.container.format.name
        # Motion JPEG over HTTP has no timestamps; FFmpeg makes some up at 25 a second.
        is_stamped = is_loop or form not in ("mpjpeg", "mjpeg", "jpeg_pipe")
        is_paced = is_loop or form == "hls" or bool(decoder.container.duration)
        self.backlog = Backlog(self.patience.lag, is_stamped=is_stamped, is_paced=is_paced)
        delay, is_first = Lag(), True  # Unlike the backlog's, it is never forgotten.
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
                self.stopped.wait(self.backlog.pace.wait_seconds(time.monotonic(), seconds))
                # Else one slow decode, as a GPU's first is, would make all later frames look late.
                arrived = time.monotonic()
                received = arrived - decode_seconds
            self.backlog.measure(arrived, seconds)
            if self.limit.admits(seconds):
                self._offer(decoder.image(decoded), seconds, received, decode_seconds)
            else:
                self._count("skipped")
            self._note_frame(on_gpu=decoded.format.name == "cuda")
        if not is_loop or is_first:
            raise EOFError
        self.stopped.wait(self.clock.step_seconds)  # The next lap's first frame does not wait.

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
        is_hls, asked, worked = decoder.container.format.name == "hls", time.monotonic(), 0.0
        for packet in self.reads.packets(decoder):
            received = time.monotonic()
            if self.stopped.is_set():
                return
            if received - asked > self.patience.read:  # FFmpeg gave up, and flushed its parser.
                raise TimeoutError
            self.backlog.slack.note(received - asked, worked)
            is_video = decoder.owns(packet) and not (is_hls and self.played.has(packet))
            if is_skipped := is_video and self.backlog.skips(is_key=packet.is_keyframe):
                self._lose("lag")
            yield packet, received, is_video and not is_skipped
            asked = time.monotonic()
            worked = asked - received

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

    def _offer(self, image: Image, seconds: float, received: float, decode_seconds: float) -> None:
        frame = Frame(
            number=self.number,
            pts_seconds=seconds,
            time=datetime.now(UTC),
            received=received,
            image=image,
            stage_seconds={"decode": decode_seconds},
        )
        if self.newest.put(frame):
            self._count("busy")
