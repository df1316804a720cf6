"""A worker's computing threads, and how its cameras' frames are dealt out to them."""

import logging
import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from queue import Empty, SimpleQueue
from threading import Event, Semaphore
from weakref import WeakKeyDictionary

from nodes.batches import grouped
from nodes.worker.models import Models
from nodes.worker.pipeline import Parsed, Pipeline
from nodes.worker.scene import Scene, Shot
from stream.errors import Failure
from stream.frames import Frame

log = logging.getLogger(__name__)

AHEAD = 3
"""A file's runs of frames that are under way at once. It is fixed, because it decides on which
frame a new head takes over, and that must not depend on the machine."""
MAX_RUN, RUN_PIXELS = 10, 8_000_000
"""A network is up to twice as fast when it is called again at once, so a file's frames go through
each step in runs. Large frames come in shorter ones, to spare memory."""
BACKLOG = 4
"""For the same reason a core takes up to this many live cameras, if they are waiting anyway."""
GATHER_SECONDS = 0.03
"""A GPU's batches begin at least this far apart. One frame costs it nearly as much as eight."""
SUSPECT_TURNS = 30
"""After a batch has failed, its cameras go alone this often, so that the one at fault fails alone."""


class Spoilt(Exception):
    """A camera's frames were in a batch that failed, perhaps of another's. It can go on."""

    def __init__(self, frames: int) -> None:
        self.frames = frames


def runs(frames: Iterator[Frame]) -> Iterator[list[Frame]]:
    """The very first frame goes alone, so that its result waits for no other's. The rest end at
    multiples of their length, as if it had not."""
    for first in frames:
        length = min(math.ceil(RUN_PIXELS / math.prod(first.size)), MAX_RUN)
        left = length - first.number % length if first.number else 1
        yield [first, *islice(frames, left - 1)]


@dataclass(frozen=True)
class Ready:
    """A live camera that has a frame waiting."""

    scene: Scene
    take: Callable[[], list[Frame]]
    """It is called only once a core is free, so waiting for one makes no frame older."""
    parsed: Future[list[Parsed]] = field(default_factory=Future)


@dataclass(frozen=True)
class Progress:
    """How far a run has come through the steps that the next run must not overtake it in."""

    followed: Event = field(default_factory=Event)
    finished: Event = field(default_factory=Event)


class Cores:
    def __init__(self, models: Models, threads: int) -> None:
        wanted = models.backend.frames_at_once
        self.pipeline, self.cameras_at_once = Pipeline(models), max(wanted, BACKLOG)
        self.is_shared = wanted > 1
        """One thread feeds a GPU for all cameras."""
        self.threads = 1 if self.is_shared else threads
        self.pool = ThreadPoolExecutor(self.threads, "core")
        self.ready: SimpleQueue[Ready] = SimpleQueue()
        """First come, first served, and a camera is in it once at most: under overload they take
        turns, and none waits longer than one round."""
        self.calls, self.began_at = Semaphore(self.threads), -math.inf
        self.suspects: WeakKeyDictionary[Scene, int] = WeakKeyDictionary()
        """With the turns that each has yet to take alone."""
        self.followed_at = 0.0
        """When a file's frame last had its people found, which may be slow but is not stuck."""

    def offer(self, ready: Ready) -> None:
        self.ready.put(ready)
        self._call_core()

    def every(self, scene: Scene, frames: Iterator[Frame]) -> Iterator[Parsed]:
        """A file's results, in order. Each core carries a run of its frames through all steps."""
        pending: deque[Future[list[Parsed]]] = deque()
        before, failures = None, list[Failure]()

        def readable() -> Iterator[Frame]:
            try:
                yield from frames
            except Failure as failure:  # It waits until the frames before it have come out.
                failures.append(failure)

        for run in runs(readable()):
            shots, own = list(map(scene.shot, run)), Progress()
            pending.append(self.pool.submit(self._carry, shots, before, own))
            before = own
            if len(pending) == AHEAD:
                yield from pending.popleft().result()
        for future in pending:
            yield from future.result()
        if failures:
            raise failures[0]

    def _call_core(self) -> None:
        """Unless each has a call waiting. One serves several cameras, so the rest would pile up."""
        if not self.ready.empty() and self.calls.acquire(blocking=False):
            self.pool.submit(self._serve)

    def _serve(self) -> None:
        if self.is_shared and not self.ready.empty():
            time.sleep(max(self.began_at + GATHER_SECONDS - time.monotonic(), 0))
            self.began_at = time.monotonic()
        self.calls.release()
        batches = grouped(
            self._waiting(), lambda each: each.scene if each.scene in self.suspects else None
        )
        self._call_core()
        for batch in batches.values():
            self._run(batch)

    def _run(self, batch: list[Ready]) -> None:
        taken = {each.scene: each.take() for each in batch}
        for scene in taken:
            if (turns := self.suspects.pop(scene, 0)) > 1:
                self.suspects[scene] = turns - 1
        try:
            shots = [scene.shot(frame) for scene, frames in taken.items() for frame in frames]
            parsed = grouped(self.pipeline.run(shots), lambda each: each.camera)
        except Exception as error:
            if len(batch) == 1:
                batch[0].parsed.set_exception(error)
                return
            log.error("A batch of %d cameras failed, so they go one by one: %r", len(batch), error)
            for each in batch:
                # A tracker cannot see a frame twice, and the windows lack this one's crops.
                each.scene.windows.histories.clear()
                self.suspects[each.scene] = SUSPECT_TURNS
                each.parsed.set_exception(Spoilt(len(taken[each.scene])))
        else:
            for each in batch:
                each.parsed.set_result(parsed[each.scene.order.camera])

    def _waiting(self) -> Iterator[Ready]:
        """Perhaps none, if an earlier batch has taken them along."""
        with suppress(Empty):
            for _ in range(self.cameras_at_once):
                yield self.ready.get_nowait()

    def _carry(self, shots: list[Shot], before: Progress | None, own: Progress) -> list[Parsed]:
        try:
            if before:
                before.followed.wait()
            followed = []
            for shot in shots:
                followed += self.pipeline.follow([shot])
                self.followed_at = time.monotonic()
            own.followed.set()
            cropped = self.pipeline.describe(followed)
            if before:
                before.finished.wait()
            parsed = self.pipeline.finish(cropped)
        finally:
            own.followed.set()
            own.finished.set()
        # A core makes the results while their pixels are in its cache. A GPU's thread has no time
        # for that, and leaves it to the file's own.
        if not self.is_shared:
            for each in parsed:
                _ = each.line
        return parsed
