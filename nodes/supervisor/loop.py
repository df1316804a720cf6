"""The supervisor's one thread: it routes every message, and ticks between them."""

import gc
import logging
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from queue import SimpleQueue
from typing import Any, Protocol

from nodes.child import STOP_SECONDS
from nodes.futures import settle
from nodes.supervisor.adaptation import Adaptation
from nodes.supervisor.cameras import Cameras
from nodes.supervisor.children import Child
from nodes.supervisor.crew import Crew
from nodes.supervisor.machines import Machines
from nodes.supervisor.summary import Tally
from stream import messages as say
from stream.bus import Feed, Inbox
from stream.errors import BadInput, cause_of
from stream.results import Result, from_json

log = logging.getLogger(__name__)


TICK_SECONDS, LATE_SECONDS, STUCK_SECONDS = 0.25, 1, 10


class Observer(Protocol):
    """Runs on the supervisor's thread, so it must be quick and must never wait."""

    def observe(self, news: Result | say.Message) -> None:
        """Sees each result, and each message from a child but the one that carried the result."""

    def tick(self) -> None: ...


class Supervisor:
    def __init__(self, machines: Machines, cameras: Cameras, feed: Feed | None) -> None:
        self.cameras, self.feed, self.metrics = cameras, feed, cameras.metrics
        self.inbox, self.crew = Inbox(machines.uplink), Crew(machines, self.metrics)
        self.crew.fill(adapt=False)
        self.stopping = threading.Event()
        """Set from outside, to ask for a stop."""
        self.is_ending, self.tally = False, Tally()
        self.adaptation = Adaptation(self.crew, cameras, self.tally)
        self.observers: list[Observer] = []
        self.calls: SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = SimpleQueue()
        self.ticked_at, self.cpu_seconds = time.monotonic(), 0.0
        self.is_due = False
        """A camera has ended or changed, and what follows need not wait for the tick."""

    @property
    def is_healthy(self) -> bool:
        is_ticking = time.monotonic() - self.ticked_at < STUCK_SECONDS
        return is_ticking and not any(worker.is_stuck for worker in self.crew.workers)

    @property
    def is_ready(self) -> bool:
        """One lost machine must not take the site's console out of service."""
        return self.crew.started_at is not None and any(w.is_ready for w in self.crew.workers)

    def call[T](self, action: Callable[[], T]) -> Future[T]:
        """Have `action` run on the supervisor's thread. This is how other threads touch its state."""
        future: Future[T] = Future()
        self.calls.put((action, future))
        return future

    def watch(self, camera: str, width: int) -> None:
        """Have the camera's worker send previews this wide for the next few seconds."""
        self.cameras.tell(say.Watch(camera, width))

    def run(self, *, live: bool, duration_seconds: float | None) -> None:
        """Until asked to stop or, unless `live`, until every file has ended."""
        # A full collection would walk all that was imported, and stall results and scrapes for 70 ms.
        gc.freeze()
        try:
            self._tick()
            while not (self.stopping.is_set() or self._is_over(live, duration_seconds)):
                if message := self.inbox.receive(0.02):
                    self._handle(message)
                self._run_calls()
                if self.is_due or time.monotonic() - self.ticked_at >= TICK_SECONDS:
                    self._tick()
        finally:
            self._stop()

    @property
    def _is_stopping(self) -> bool:
        """Because it was asked to, or because its work is over."""
        return self.is_ending or self.stopping.is_set()

    def _is_over(self, live: bool, duration_seconds: float | None) -> bool:
        if not live:
            return all(slot.done for slot in self.cameras.slots.values())
        since = self.crew.started_at
        return bool(duration_seconds and since and time.monotonic() - since >= duration_seconds)

    def _run_calls(self) -> None:
        while not self.calls.empty():
            action, future = self.calls.get()
            settle(future, action)

    def _handle(self, message: say.Message) -> None:
        with self._surviving_failed_writes():
            news = self._route(message)
            for observer in self.observers:
                observer.observe(news)

    def _route(self, message: say.Message) -> Result | say.Message:
        match message:
            case say.Processed():
                return self._publish(message)
            case say.Heartbeat() if newcomer := self.crew.hear(message):
                self._welcome(newcomer)
            case say.CameraStatus():
                self.tally.dropped += sum(message.dropped.values())
                self.cameras.note_status(message)
            case say.Finished():
                self.adaptation.forget(message.camera)
                self.cameras.note_finished(message, is_stopping=self._is_stopping)
                self.is_due = True
            case say.Absent(camera):
                self.cameras.note_absent(camera, self.crew.workers)
            case say.Sample():
                self.adaptation.pass_on(message)
            case say.Resume():
                self.cameras.tell(message)
            case say.Invite():
                self.adaptation.invite(message)
            case say.Update():
                self.adaptation.adopt(message)
            case say.WriteFailed():
                self.metrics.write_failures.inc()
            case say.Logged(level, text):
                log.log(level, "%s", text)
            case say.Refused(child, error):
                self.crew.note_fault(child, BadInput(error))
        return message

    def _publish(self, processed: say.Processed) -> Result:
        if self.feed:
            self.feed.publish("results", processed.camera, processed.result)
        now, result = time.monotonic(), from_json(processed.result)
        self.tally.add(processed, len(result.people), now)
        self.metrics.count_frame(processed, len(result.people), now - processed.received)
        self.cameras.note_result(result, now - processed.received)
        return result

    def _tick(self) -> None:
        before, self.ticked_at, self.is_due = self.ticked_at, time.monotonic(), False
        if self.ticked_at - before > LATE_SECONDS:
            self.crew.excuse(self.ticked_at - before)
        with self._surviving_failed_writes():
            adapt = self.crew.adapt
            if lost := self.crew.cull():
                self._mourn(lost)
            if adapt in lost:
                self.adaptation.note_loss(lost[adapt])
            self._reconcile()
            for observer in self.observers:
                observer.tick()

    def _reconcile(self) -> None:
        if self._is_stopping:
            return
        self.inbox.mend()
        adapting = self.cameras.adapting
        self.crew.fill(adapt=bool(adapting))
        # A file's results depend on AdaptNet seeing all of it. A camera does not wait.
        if self.crew.has_started(with_adapt=any(not each.source.is_live for each in adapting)):
            for slot in self.cameras.reconcile([w for w in self.crew.workers if w.is_working]):
                self.adaptation.serve_head(slot)

    def _welcome(self, child: Child) -> None:
        if child is self.crew.adapt:
            for slot in self.cameras.slots.values():
                self.adaptation.serve_head(slot)
        self._reconcile()

    def _mourn(self, lost: dict[Child, str]) -> None:
        # Their last words come before the news of their end, but no heartbeat may revive them.
        while message := self.inbox.receive(0):
            if not isinstance(message, say.Heartbeat):
                self._handle(message)
        for child, loss in lost.items():
            for slot in self.cameras.on(child):
                self._handle(
                    say.Finished(camera=slot.name, error=f"{slot.name} was cut off: {loss}")
                )

    @contextmanager
    def _surviving_failed_writes(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            log.error("cannot write %s: %s", error.filename or "the state", cause_of(error))
            self.metrics.write_failures.inc()

    def _stop(self) -> None:
        """Results that are under way are still published."""
        self.is_ending, self.cpu_seconds = True, self.crew.cpu_seconds
        deadline = time.monotonic() + STOP_SECONDS
        busy = [worker for worker in self.crew.workers if self.cameras.on(worker)]
        for child in self.crew.children:
            child.process.ask_to_stop()
        try:
            while time.monotonic() < deadline:
                waiting = any(not worker.process.ending for worker in busy)
                if message := self.inbox.receive(0.02):
                    self._handle(message)
                elif not waiting:
                    break
        finally:
            for child in self.crew.children:
                child.process.kill()
            self.inbox.close()
