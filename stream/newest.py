"""Where a camera's frames wait between the thread that decodes them and the one that parses them."""

import threading
from collections import deque
from collections.abc import Callable

from stream.frames import Frame


class Newest:
    """It holds `depth` frames, and a further one pushes the oldest out."""

    def __init__(self, depth: int) -> None:
        self.frames: deque[Frame] = deque(maxlen=depth)
        self.on_ready: Callable[[], object] | None = None
        self.lock, self.is_closed = threading.Lock(), False

    def put(self, frame: Frame) -> bool:
        """True if that cost a frame."""
        with self.lock:
            was_full = len(self.frames) == self.frames.maxlen
            self.frames.append(frame)
        self._call_if_ready()
        return was_full

    def take(self) -> list[Frame]:
        with self.lock:
            frames = list(self.frames)
            self.frames.clear()
        return frames

    def close(self) -> None:
        self.is_closed = True
        self._call_if_ready()

    def when_ready(self, call: Callable[[], object]) -> None:
        self.on_ready = call
        self._call_if_ready()

    def _call_if_ready(self) -> None:
        with self.lock:
            if not (self.on_ready and (self.frames or self.is_closed)):
                return
            call, self.on_ready = self.on_ready, None
        call()
