"""Turns results into sightings, and the cameras' ups and downs into spans."""

import logging
import threading
import time
from collections.abc import Callable
from pathlib import Path

from nodes.config.model import Config
from nodes.sightings.catalogue import ANY
from nodes.sightings.notes import counted
from nodes.sightings.outages import Span
from nodes.sightings.visits import Visits
from nodes.sightings.writer import ROUND_SECONDS, Changes, Writer
from nodes.state.retention import Policy, Retention
from nodes.state.segments import SegmentPruner
from stream.messages import CameraStatus, Finished, Message, Thumbnail
from stream.results import Result

log = logging.getLogger(__name__)

CLOSE_SECONDS, STOPPED_DRAIN_SECONDS = 0.5, 2.5
NOT_YET = "it was connecting"


class Keeper:
    """An observer of the supervisor. It only takes notes, which its writer's thread stores."""

    def __init__(
        self,
        config: Config,
        state: Path,
        zones_of: Callable[[str, int], frozenset[str]],
        out: Path | None,
    ) -> None:
        self.zones_of = zones_of
        self.writer = Writer(state, Retention(state, _policy(config)))
        self.visits: dict[str, Visits] = {}
        self.watched: dict[str, Span] = {}
        self.down: dict[str, Span] = {}
        self.shown_at: dict[str, float] = {}
        """Each camera's last result. Its outage began then, however long it took to notice."""
        self.handed_at = 0.0
        self.has_stored_all = False
        """Known once it is closed. What is parked counts as stored."""
        self.configure(config)
        self.writer.start()
        if out:
            threading.Thread(target=self._prune, args=[out], name="segments", daemon=True).start()

    def configure(self, config: Config) -> None:
        self.is_service = config.is_live
        live = {name for name, camera in config.cameras.items() if camera.source.is_live}
        wanted, now = live | {ANY} if live else live, time.time()
        for name in self.watched.keys() - wanted:
            self._end(self.watched, name)
            self._end(self.down, name)
        for name in wanted - self.watched.keys():
            self.watched[name] = Span(name, None, now)
            if name != ANY:
                self.down[name] = Span(name, NOT_YET, now)
        urls = {name: camera.recorder_url for name, camera in config.cameras.items()}
        self.writer.offer(Changes(recorder_urls=urls, policy=_policy(config)))

    def observe(self, news: Result | Message) -> None:
        match news:
            case Result(camera=camera):
                if camera not in self.visits:
                    self.visits[camera] = Visits(camera, self.zones_of)
                self.visits[camera].see(news)
                self.shown_at[camera] = time.time()
                self._end(self.down, camera)
            case Thumbnail(camera, track, jpeg) if camera in self.visits:
                self.visits[camera].show(track, jpeg)
            case CameraStatus(camera=camera, up=True):
                self._end(self.down, camera)
            case CameraStatus(camera=camera, problem=problem):
                self._fall(camera, problem)
            case Finished(camera=camera, error=error):
                self._fall(camera, error or "")
                if visits := self.visits.pop(camera, None):
                    self.writer.offer(visits.collect(Changes()))

    def tick(self) -> None:
        if time.monotonic() - self.handed_at >= ROUND_SECONDS:
            self._hand_over()

    def drain(self, timeout_seconds: float, is_stopped: Callable[[], bool]) -> None:
        """Give the writer longer than `close` does, even after a stop."""
        self._finish()
        deadline = time.monotonic() + timeout_seconds
        while self.writer.is_alive() and not is_stopped() and time.monotonic() < deadline:
            self.writer.join(0.01)
        self.writer.join(STOPPED_DRAIN_SECONDS)

    def close(self) -> None:
        self._finish()
        self.writer.join(CLOSE_SECONDS)
        count, is_safe = self.writer.park()
        self.has_stored_all = is_safe and not self.writer.lost
        if count and is_safe:
            log.warning("parked %s for the next start to store", counted(count))
        elif count and self.is_service:
            log.error("stopping without having stored %s in %s", counted(count), self.writer.state)

    def _finish(self) -> None:
        for visits in self.visits.values():
            visits.end_all()
        self._hand_over()
        self.writer.stopping.set()

    def _fall(self, camera: str, problem: str) -> None:
        if camera in self.visits:
            self.visits[camera].end_all()
        shown_at = self.shown_at.pop(camera, None)
        since = shown_at if shown_at and problem else time.time()
        if camera in self.watched:
            span = self.down.setdefault(camera, Span(camera, NOT_YET, since))
            span.problem = problem or span.problem

    def _end(self, spans: dict[str, Span], camera: str) -> None:
        if span := spans.pop(camera, None):
            self.writer.offer(Changes(span_ends={span: time.time()}))

    def _hand_over(self) -> None:
        self.handed_at = time.monotonic()
        spans = [*self.watched.values(), *self.down.values()]
        changes = Changes(span_ends=dict.fromkeys(spans, time.time()))
        for visits in self.visits.values():
            visits.collect(changes)
        self.writer.offer(changes)

    def _prune(self, out: Path) -> None:
        """On a thread of its own, since a walk through weeks of label pictures is slow."""
        writer, segments = self.writer, SegmentPruner(out)
        while not writer.stopping.wait(writer.sweep_seconds):
            if self.is_service:  # A run over files leaves a service's segments alone.
                segments.prune(writer.cutoff, writer.retention.policy.max_bytes, writer.horizon)


def _policy(config: Config) -> Policy | None:
    return Policy(**config.retention.model_dump()) if config.retention else None
