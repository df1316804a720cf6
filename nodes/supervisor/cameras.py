"""Keeps the cameras that run in step with the cameras that are wanted."""

import logging
import time
from collections import Counter, deque
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from weakref import WeakSet

from msgspec.structs import replace

from nodes.cluster.fingerprint import for_any_machine
from nodes.config.model import Camera
from nodes.config.options import Options
from nodes.detect import input_pixels
from nodes.state.heads import Heads
from nodes.state.tracks import TrackNumbers
from nodes.supervisor.children import RESTART_SECONDS, RETRY_SECONDS, Child
from nodes.supervisor.numbering import Numbering
from stream.messages import (
    CameraStatus,
    Finished,
    Head,
    Invite,
    Resume,
    StartCamera,
    StopCamera,
    Watch,
)
from stream.metrics import Metrics
from stream.recording import Probe
from stream.results import Result

log = logging.getLogger(__name__)

FILES_PER_THREAD = 2
"""More files at once would only take memory. The rest wait their turn."""

CameraState = Literal["starting", "up", "down", "ended"]


@dataclass
class Slot:
    """One camera, through any number of restarts."""

    name: str
    heads: Heads
    status: CameraStatus
    wanted: StartCamera | None = None
    running: StartCamera | None = None
    worker: Child | None = None
    absent_from: WeakSet[Child] = field(default_factory=WeakSet)
    """The workers whose machines do not have its file."""
    stopping: bool = False
    done: bool = False
    """A file that has ended."""
    not_before: float = 0
    numbering: Numbering = field(default_factory=Numbering)
    generation: int = 0
    """Counts the heads that it was told to go on from, so that an update of an older one is known."""
    scene: int = 0
    """That of the last sample that AdaptNet got."""
    frames: int = 0
    dropped: int = 0
    people: int = 0
    recent: deque[tuple[float, float]] = field(default_factory=lambda: deque(maxlen=100))
    """When each of the latest results was published, and its latency in seconds."""

    @property
    def state(self) -> CameraState:
        if self.done:
            return "ended"
        if self.status.up:
            return "up"
        return "down" if self.status.problem else "starting"

    @property
    def fps(self) -> float:
        now = time.monotonic()
        times = [at for at, _ in self.recent if now - at < 10]
        return (
            (len(times) - 1) / max(times[-1] - times[0], now - times[0] - 1, 1e-3) if times else 0
        )

    def can_move_to(self, worker: Child) -> bool:
        kind = self.running and self.running.source.kind
        return kind in ("rtsp", "http", "loop") and worker not in self.absent_from

    def latency_seconds(self, share: float) -> float | None:
        latencies = sorted(latency for _, latency in self.recent)
        return latencies[int(share * (len(latencies) - 1))] if latencies else None


class Cameras:
    def __init__(
        self, options: Options, probes: dict[str, Probe], state: Path, digest: str, metrics: Metrics
    ) -> None:
        self.options, self.probes, self.metrics = options, probes, metrics
        self.state, self.digest = state, digest
        self.tracks = TrackNumbers(state)
        self.slots: dict[str, Slot] = {}
        self.errors: list[str] = []

    def want(self, cameras: dict[str, Camera]) -> None:
        for name in cameras.keys() - self.slots.keys():
            self.slots[name] = Slot(
                name, Heads(self.state, name, self.digest), CameraStatus(camera=name, up=False)
            )
            self.metrics.add_camera(name)
            if not cameras[name].source.is_live:
                self.metrics.up.remove(name)  # A file that waits its turn is not down.
        for name, slot in self.slots.items():
            slot.wanted = self._order(name, cameras[name]) if name in cameras else None
        self.slots = {name: self.slots[name] for name in [*cameras, *self.slots]}

    @property
    def adapting(self) -> list[StartCamera]:
        return [slot.wanted for slot in self.slots.values() if slot.wanted and slot.wanted.adapt]

    def reconcile(self, workers: list[Child]) -> list[Slot]:
        """Stop what has changed or gone, and start what should run. Returns what was started."""
        started, counts = [], Counter(slot.worker for slot in self.slots.values())
        files = Counter(
            s.worker for s in self.slots.values() if s.running and not s.running.source.is_live
        )
        for slot in list(self.slots.values()):
            if slot.worker:
                if slot.running != slot.wanted:
                    self._stop(slot)
            elif slot.wanted is None:
                del self.slots[slot.name]
                self.metrics.remove_camera(slot.name)
            elif not slot.done and time.monotonic() >= slot.not_before:
                is_file = not slot.wanted.source.is_live
                full = {w for w in workers if is_file and files[w] >= FILES_PER_THREAD * w.threads}
                able = (w for w in workers if w not in slot.absent_from and w not in full)
                if worker := min(able, key=lambda w: (counts[w] + 1) / w.threads, default=None):
                    self._start(slot, slot.wanted, worker)
                    counts[worker] += 1
                    files[worker] += is_file
                    started.append(slot)
        if not any(slot.stopping for slot in self.slots.values()):
            self._share_out(workers, counts)
        return started

    def on(self, worker: Child) -> list[Slot]:
        return [slot for slot in self.slots.values() if slot.worker is worker]

    def tell(self, message: Head | Invite | Resume | Watch) -> None:
        """It goes to its camera's worker, if there is one."""
        if (slot := self.slots.get(message.camera)) and slot.worker:
            slot.worker.tell(message)

    def note_result(self, result: Result, latency_seconds: float) -> None:
        slot = self.slots[result.camera]
        slot.frames, slot.people = slot.frames + 1, len(result.people)
        slot.numbering.note_result(result, time.monotonic() - latency_seconds)
        slot.recent.append((time.monotonic(), latency_seconds))
        if result.people:
            self.tracks.see(slot.name, result.people[-1].track)

    def note_status(self, status: CameraStatus) -> None:
        if slot := self.slots.get(status.camera):
            slot.numbering.note_status(status)
            self._show(slot, status)

    def note_finished(self, finished: Finished, *, is_stopping: bool = False) -> None:
        slot = self.slots[finished.camera]
        if slot.running != slot.wanted:
            slot.absent_from.clear()
        slot.done = slot.running is not None and not slot.running.source.is_live
        slot.worker, slot.running, slot.stopping, slot.people = None, None, False, 0
        self._show(slot, CameraStatus(camera=slot.name, up=False, problem=finished.error or ""))
        if slot.done:
            self.metrics.up.remove(slot.name)  # A file that has ended is not a camera that is down.
        if finished.error is None:
            self.tracks.release(slot.name)
            if slot.done and finished.stopped and not is_stopping:
                self.errors.append(f"{slot.name} was cut off: its worker was told to stop")
        elif slot.done:
            self.errors.append(finished.error)
        else:
            log.error("%s; starting it again", finished.error)
            slot.not_before = time.monotonic() + RESTART_SECONDS

    def note_absent(self, camera: str, workers: list[Child]) -> None:
        """The next worker gets to try, unless that was the last."""
        slot = self.slots[camera]
        assert slot.worker and slot.running
        slot.absent_from.add(slot.worker)
        if any(worker not in slot.absent_from and not worker.fault for worker in workers):
            slot.worker, slot.running, slot.stopping = None, None, False
            self.tracks.release(camera)
            return
        error = f"no machine with a worker has the supervisor's {slot.running.source}"
        self.note_finished(
            Finished(camera=camera, error=f"{error}; put it at the same path on one")
        )
        slot.absent_from.clear()
        slot.not_before = time.monotonic() + RETRY_SECONDS

    def _show(self, slot: Slot, status: CameraStatus) -> None:
        slot.status = status
        slot.dropped += sum(status.dropped.values())
        self.metrics.count_status(status)

    def _start(self, slot: Slot, order: StartCamera, worker: Child) -> None:
        sent = replace(
            order,
            handover=slot.numbering.handover(),
            first_track=self.tracks.first(slot.name),
            heads=slot.heads.serving() if order.adapt else {},
        )
        if worker.tell(for_any_machine(sent) if self.options.cluster else sent):
            slot.worker, slot.running, slot.scene = worker, order, 0
            self._show(slot, CameraStatus(camera=slot.name, up=not order.source.is_live))
            if self.options.cluster and order.source.is_live:
                log.info("%s goes to %s", slot.name, worker.name)

    def _stop(self, slot: Slot) -> None:
        if slot.worker and not slot.stopping:
            slot.stopping = slot.worker.tell(StopCamera(slot.name))

    def _share_out(self, workers: list[Child], counts: Counter[Child | None]) -> None:
        """A new worker takes cameras from busier ones. Each move leaves a gap, so one at a time."""
        for new in (worker for worker in workers if worker.is_new):
            loads = {
                slot.name: counts[slot.worker] / slot.worker.threads
                for slot in self.slots.values()
                if slot.worker and slot.can_move_to(new)
            }
            if loads and loads[busiest := max(loads, key=loads.__getitem__)] > (
                (counts[new] + 1) / new.threads
            ):
                self._stop(self.slots[busiest])
                return
            new.is_new = False

    def _order(self, name: str, camera: Camera) -> StartCamera:
        source, options, probe = camera.source, self.options, self.probes.get(name)
        return StartCamera(
            camera=name,
            source=source,
            detector_pixels=input_pixels(camera.detector_size),
            threshold=camera.threshold,
            detect_every_frame=options.detect_every_frame,
            max_fps=camera.max_fps or options.max_fps,
            adapt=options.fusion and (source.is_live if options.adapt is None else options.adapt),
            start=camera.start,
            duration_seconds=options.duration_seconds,
            size=(probe.height, probe.width) if probe else None,
            redact=camera.redact,
            thumbnails=camera.thumbnails if options.state else "none",
            ignore=camera.ignore,
        )
