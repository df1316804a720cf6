"""Copies of something that serves one thread at a time, made only where waiting for it costs."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from queue import Empty, SimpleQueue

ALLOWANCE, PATIENCE_SECONDS = 0.01, 0.03
"""Callers may wait for this share of the time, and for this long beyond it."""


class Copies[T]:
    """Nobody waits once each caller has one, so there are never more. And callers that seldom meet
    never get a second, which would else add to the memory weeks after the start."""

    def __init__(self, make: Callable[[], T], clock: Callable[[], float] = time.monotonic) -> None:
        self.make, self.clock = make, clock
        self.idle: SimpleQueue[T] = SimpleQueue()
        self.idle.put(make())
        self.waited_seconds, self.waited_at = 0.0, clock()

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
        if owed > PATIENCE_SECONDS:
            self.waited_seconds = 0
            return self.make()
        copy = self.idle.get()
        self.waited_at = self.clock()
        self.waited_seconds = owed + self.waited_at - asked_at
        return copy
