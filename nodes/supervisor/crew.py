"""Keeps the children that run in step with the room that the machines have."""

import itertools
import logging
import time
from collections import Counter
from collections.abc import Iterable

import psutil

from nodes.supervisor.children import PATIENCE_SECONDS, RESTART_SECONDS, Child
from nodes.supervisor.machines import Machines
from stream.errors import BadInput, Failure, cause_of
from stream.messages import Heartbeat
from stream.metrics import Metrics

log = logging.getLogger(__name__)

STRAGGLER_SECONDS = 15
"""How long the first worker to be ready waits for the others."""


class Crew:
    def __init__(self, machines: Machines, metrics: Metrics) -> None:
        self.machines, self.metrics = machines, metrics
        self.workers: list[Child] = []
        """Replaced and never changed, since the health probes read it from their own thread."""
        self.adapt: Child | None = None
        self.started_at: float | None = None
        self.cpu_at_start = self.cpu_of_removed = self.not_before = 0.0
        self.backend = self.precision = ""

    @property
    def children(self) -> list[Child]:
        return self.workers + ([self.adapt] if self.adapt else [])

    @property
    def cpu_seconds(self) -> float:
        """The supervisor's and the children's, since the work started."""
        theirs = self.cpu_of_removed + sum(child.usage().cpu_seconds for child in self.children)
        return max(sum(psutil.Process().cpu_times()[:2]) + theirs - self.cpu_at_start, 0)

    def named(self, name: str) -> Child | None:
        return next((child for child in self.children if child.name == name), None)

    def fill(self, *, adapt: bool) -> None:
        """Start the children that are missing, and drop those that wait for a machine that is gone."""
        room = Counter(self.machines.shares)
        for worker in sorted(self.workers, key=lambda worker: not worker.is_ready):
            room[worker.threads] -= 1
            if room[worker.threads] < 0 and not worker.is_ready:
                self._remove(worker)
        try:
            if time.monotonic() >= self.not_before:
                self._start(room.elements(), adapt=adapt)
        except OSError as error:
            problem = f"cannot start a process: {cause_of(error)}"
            if self.started_at is None:
                raise Failure(problem) from error
            log.error("%s; trying again", problem)
            self.not_before = time.monotonic() + RESTART_SECONDS

    def has_started(self, *, with_adapt: bool) -> bool:
        """The work starts once the children are ready. Raises if they never will be."""
        if self.started_at is None and self._can_start(self.adapt if with_adapt else None):
            self.started_at, self.cpu_at_start = time.monotonic(), self.cpu_seconds
            for child in self.children:
                self._report_fault(child)
        return self.started_at is not None

    def hear(self, heartbeat: Heartbeat) -> Child | None:
        """Returns the child, if this is the first that is heard of it."""
        if (child := self.named(heartbeat.child)) is None:
            return None
        last = child.heartbeat
        child.hear(heartbeat)
        if heartbeat.gpu_bytes is not None:
            self.metrics.gpu_memory.labels(child.name).set(heartbeat.gpu_bytes)
            counted = last.out_of_memory if last else 0
            self.metrics.out_of_memory.labels(child.name).inc(heartbeat.out_of_memory - counted)
        if child is not self.adapt:
            self.metrics.queued.labels(child.name).set(heartbeat.queued)
            self.backend, self.precision = heartbeat.backend, heartbeat.precision
        return None if last else child

    def excuse(self, seconds: float) -> None:
        """The supervisor itself was held up for this long, and could hear nobody."""
        for child in self.children:
            child.heard_at = min(child.heard_at + seconds, time.monotonic())

    def note_fault(self, name: str, fault: BadInput | Failure) -> None:
        if child := self.named(name):
            child.fault = fault
            self._report_fault(child)

    def cull(self) -> dict[Child, str]:
        """Remove the children that are lost, and say what became of each. `fill` replaces them."""
        lost = {}
        for child in self.children:
            self.metrics.note_process(child.name, child.usage().memory_bytes)
            if not (loss := child.loss()):
                continue
            if self.started_at is None:
                child.fault = child.fault or Failure(f"{loss} while it was starting")
                continue
            log.error("%s; starting another", loss)
            self.metrics.restarts.labels(child.name).inc()
            self._remove(child)
            lost[child] = loss
        return lost

    def _start(self, shares: Iterable[int], *, adapt: bool) -> None:
        for threads in shares:
            name = next(n for i in itertools.count() if not self.named(n := f"worker-{i}"))
            process = self.machines.start("worker", name, threads)
            worker = Child(name, threads, process, self.machines.patience_seconds)
            self.workers = [*self.workers, worker]
        if adapt and not self.adapt:
            process = self.machines.start("adapt", "adapt", 1)
            self.adapt = Child("adapt", 1, process, PATIENCE_SECONDS)

    def _can_start(self, adapt: Child | None) -> bool:
        hopeful = [worker for worker in self.workers if not worker.fault]
        for child in ([] if hopeful else self.workers) + ([adapt] if adapt else []):
            if child.fault:
                raise child.fault
        waits = [time.monotonic() - worker.ready_at for worker in hopeful if worker.is_ready]
        are_ready = len(waits) == len(hopeful) or max(waits, default=0) > STRAGGLER_SECONDS
        return are_ready and (adapt is None or adapt.is_ready)

    def _report_fault(self, child: Child) -> None:
        """Until the work starts, a fault may yet turn out to be the command's one line of error."""
        if child.fault and self.started_at is not None:
            log.error("%s; going on without %s", child.fault, child.name)

    def _remove(self, child: Child) -> None:
        self.cpu_of_removed += child.usage().cpu_seconds
        child.process.kill()
        self.workers = [worker for worker in self.workers if worker is not child]
        self.adapt = None if child is self.adapt else self.adapt
        for family in (self.metrics.memory, self.metrics.gpu_memory, self.metrics.queued):
            family.remove_by_labels({"process": child.name})
