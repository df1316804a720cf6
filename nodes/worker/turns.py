"""A live camera's turns at its worker's cores."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from threading import Thread

from nodes.worker.cores import Cores, Ready, Spoilt
from nodes.worker.pipeline import Parsed
from nodes.worker.scene import Scene
from stream.frames import Frame
from stream.live import LiveReader


class Turns:
    """Each step calls the next, on whichever thread it ends: the reader joins the queue, and the
    core delivers. If each camera's own thread did, a batch would wake them all at once, to
    contend for Python's global lock."""

    def __init__(self, reader: LiveReader, scene: Scene, cores: Cores) -> None:
        self.reader, self.scene, self.cores = reader, scene, cores
        self.ended: Future[None] = Future()
        self.busy_since: float | None = None

    def run(self, deliver: Callable[[Parsed], object], *, may_wait: bool) -> None:
        """Until the reader is stopped, or something raises. If `deliver` may wait, as for a disk,
        it gets a thread after all, so that it holds up no other camera."""
        with ThreadPoolExecutor(1, self.reader.name) as own:
            finish = partial(self._finish, deliver)
            self.on_served = partial(own.submit, finish) if may_wait else finish
            self.reader.when_ready(self._queue_up)
            Thread(target=self.reader.run, daemon=True).start()
            try:
                self.ended.result()
            finally:
                del self.on_served  # Else the camera's frames would wait for the garbage collector.

    def _queue_up(self) -> None:
        if self.reader.stopped.is_set():
            self.ended.set_result(None)
            return
        ready = Ready(self.scene, self._take)
        ready.parsed.add_done_callback(self.on_served)
        self.cores.offer(ready)

    def _take(self) -> list[Frame]:
        self.busy_since = time.monotonic()  # Only now, since a long queue is not a stuck one.
        return self.reader.take()

    def _finish(self, deliver: Callable[[Parsed], object], served: Future[list[Parsed]]) -> None:
        try:
            for parsed in served.result():
                deliver(parsed)
        except Spoilt as spoilt:
            self.reader.drop(spoilt.frames)
        except Exception as error:
            self.ended.set_exception(error)
            return
        finally:
            self.busy_since = None
        self.reader.when_ready(self._queue_up)
