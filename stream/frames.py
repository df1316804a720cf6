"""A decoded frame, and the time that is spent on it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime

from stream.image import Image, Pixels


@dataclass(frozen=True, kw_only=True)
class Frame:
    number: int
    pts_seconds: float
    """Media time: it starts at 0 and always rises."""
    time: datetime | None
    received: float
    """When its packet was read, on the monotonic clock."""
    image: Image
    stage_seconds: dict[str, float] = field(default_factory=dict)

    @property
    def size(self) -> tuple[int, int]:
        return self.image.size

    @property
    def picture(self) -> Pixels:
        return self.image.rgb


@contextmanager
def timing(stage: str, *frames: Frame) -> Iterator[None]:
    """Frames that go through a stage together share its time."""
    start = time.perf_counter()
    yield
    each = (time.perf_counter() - start) / len(frames)
    for frame in frames:
        frame.stage_seconds[stage] = frame.stage_seconds.get(stage, 0) + each
