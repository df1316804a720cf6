"""The Prometheus metrics. Their names are a contract; docs/monitoring.md lists them."""

from typing import get_args

import psutil
from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    Info,
    disable_created_metrics,
)

from stream.messages import CameraStatus, Outcome, Processed

SECONDS = (
    0.0005,
    0.001,
    0.0025,
    0.005,
    0.0075,
    0.01,
    0.015,
    0.02,
    0.03,
    0.05,
    0.075,
    0.1,
    0.25,
    0.5,
    1,
    5,
)
STAGES = ("decode", "detect", "track", "parse", "fuse", "encode", "write")
DROP_REASONS = ("busy", "lag", "corrupt", "restart")
OUTCOMES = get_args(Outcome.__value__)


class Metrics:
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = registry = CollectorRegistry()

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(name, text, labels, "svp", registry=registry)

        def gauge(name: str, text: str, *labels: str) -> Gauge:
            return Gauge(name, text, labels, "svp", registry=registry)

        def histogram(name: str, text: str, buckets: tuple[float, ...], *labels: str) -> Histogram:
            return Histogram(name, text, labels, "svp", registry=registry, buckets=buckets)

        self.latency = histogram(
            "frame_latency_seconds", "Packet received to result published.", SECONDS, "camera"
        )
        self.stages = histogram(
            "stage_seconds", "Time that a frame spends in a stage.", SECONDS, "stage"
        )
        self.batches = histogram(
            "batch_size", "Crops handed to the backbone at once.", tuple(2**n for n in range(8))
        )
        self.frames = counter("frames_total", "Frames that got a result.", "camera")
        self.dropped = counter("frames_dropped_total", "Frames that were lost.", "camera", "reason")
        self.skipped = counter("frames_skipped_total", "Frames left out by max_fps.", "camera")
        self.reconnects = counter("reconnects_total", "Attempts to connect again.", "camera")
        self.updates = counter(
            "adapt_updates_total", "Updates of a camera's head.", "camera", "outcome"
        )
        self.no_teacher = gauge(
            "adapt_teacher_missing", "1 while AdaptNet cannot load its teacher."
        )
        self.cache_hits = counter(
            "cache_hits_total", "Earlier crops taken from the window's cache."
        )
        self.write_failures = counter("write_failures_total", "Writes to disk that failed.")
        self.restarts = counter(
            "process_restarts_total", "Child processes started again.", "process"
        )
        self.up = gauge("camera_up", "1 while the camera delivers frames.", "camera")
        self.lag = gauge(
            "stream_lag_seconds", "How far reading is behind the stream's clock.", "camera"
        )
        self.unchanged = gauge("unchanged_frames", "Identical pictures in a row.", "camera")
        self.people = gauge("people", "People in the latest frame.", "camera")
        self.queued = gauge("queue_depth", "Frames waiting for a core.", "process")
        self.memory = gauge("process_memory_bytes", "Resident memory.", "process")
        self.memory.labels("supervisor").set_function(lambda: psutil.Process().memory_info().rss)
        self.gpu_memory = gauge(
            "gpu_memory_bytes",
            "GPU memory held. No series unless a back end uses a GPU.",
            "process",
        )
        self.out_of_memory = counter(
            "gpu_out_of_memory_total", "Times that a worker halved its batches.", "process"
        )
        self.build = Info("svp_build", "What is running.", registry=registry)
        self.by_camera = (
            self.latency,
            self.frames,
            self.skipped,
            self.reconnects,
            self.up,
            self.lag,
            self.unchanged,
            self.people,
        )
        self.by_stage = {stage: self.stages.labels(stage) for stage in STAGES}
        self.by_frame: dict[str, tuple[Counter, Histogram, Gauge, Gauge]] = {}
        """The series that each of a camera's frames changes. Finding one costs more than that."""

    def add_camera(self, camera: str) -> None:
        """A camera's series exist before its first frame, so that alerts on them can fire."""
        for family in self.by_camera:
            family.labels(camera)
        self.by_frame[camera] = (
            self.frames.labels(camera),
            self.latency.labels(camera),
            self.people.labels(camera),
            self.unchanged.labels(camera),
        )
        for reason in DROP_REASONS:
            self.dropped.labels(camera, reason)
        for outcome in OUTCOMES:
            self.updates.labels(camera, outcome)

    def remove_camera(self, camera: str) -> None:
        del self.by_frame[camera]
        for family in (*self.by_camera, self.dropped, self.updates):
            family.remove_by_labels({"camera": camera})

    def note_process(self, name: str, memory_bytes: int) -> None:
        self.memory.labels(name).set(memory_bytes)
        self.restarts.labels(name)  # Prometheus sees no increase in a series that starts at 1.

    def count_frame(self, processed: Processed, people: int, latency_seconds: float) -> None:
        frames, latency, in_view, unchanged = self.by_frame[processed.camera]
        frames.inc()
        latency.observe(latency_seconds)
        in_view.set(people)
        self.cache_hits.inc(processed.cache_hits)
        unchanged.inc() if processed.unchanged else unchanged.set(0)
        for stage, seconds in processed.stage_seconds.items():
            self.by_stage[stage].observe(seconds)
        for size in processed.batches:
            self.batches.observe(size)

    def count_status(self, status: CameraStatus) -> None:
        camera = status.camera
        self.up.labels(camera).set(status.up)
        if not status.up:
            self.people.labels(camera).set(0)
        self.lag.labels(camera).set(status.lag_seconds)
        self.reconnects.labels(camera).inc(status.reconnects)
        self.skipped.labels(camera).inc(status.skipped)
        for reason, count in status.dropped.items():
            self.dropped.labels(camera, reason).inc(count)
