"""Copies of something that serves one thread at a time, made only where waiting for it costs."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from queue import Empty, SimpleQueue
from threading import Lock, Thread

ALLOWANCE, PATIENCE_SECONDS = 0.01, 0.03
"""Callers may wait for this share of the time, and for this long beyond it."""
NICENESS = 10


class Copies[T]:
    """Nobody waits once each caller has one, so there are never more. And callers that seldom meet
    never get a second, which would else add to the memory weeks after the start."""

    def __init__(self, make: Callable[[], T], clock: Callable[[], float] = time.monotonic) -> None:
        self.make, self.clock = make, clock
        self.idle: SimpleQueue[T] = SimpleQueue()
        self.idle.put(make())
        self.waited_seconds, self.waited_at = 0.0, clock()
        self.making = Lock()

    @contextmanager
    def lent(self) -> Iterator[T]:
        copy = self._take()
        try:
            yield copy
        finally:
            self.idle.put(copy)

    def _take(self) -> T:
        try:
            return self.idle.get_nowait()
        except Empty:
            asked_at = self.clock()
        owed = max(self.waited_seconds - ALLOWANCE * (asked_at - self.waited_at), 0)
        if owed > PATIENCE_SECONDS and self.making.acquire(blocking=False):
            owed = 0
            Thread(target=self._add, name="copy").start()
        copy = self.idle.get()
        self.waited_at = self.clock()
        self.waited_seconds = owed + self.waited_at - asked_at
        return copy

    def _add(self) -> None:
        """Aside, since it takes longer than a camera's frame lasts, and is due when most is to do."""
        try:
            if sys.platform == "linux":  # Elsewhere it would hold for every thread.
                os.nice(NICENESS)
            self.idle.put(self.make())
        finally:
            self.making.release()
