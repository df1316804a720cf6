"""A camera's frame numbers and media time, carried from each of its readers to the next."""

import time
from collections import deque
from typing import NamedTuple

from stream.messages import CameraStatus, Handover
from stream.results import Result

RATE_RESULTS = 30
"""A camera's frame rate is taken over this many."""


class Mark(NamedTuple):
    frame: int
    pts_seconds: float
    read_at: float


class Numbering:
    def __init__(self) -> None:
        self.counted = 0
        """Results, drops and skips."""
        self.last: Mark | None = None
        self.marks: deque[Mark] = deque(maxlen=RATE_RESULTS)
        """The latest results since the camera was last down."""

    def note_result(self, result: Result, read_at: float) -> None:
        self.counted, self.last = self.counted + 1, Mark(result.frame, result.pts_seconds, read_at)
        self.marks.append(self.last)

    def note_status(self, status: CameraStatus) -> None:
        """Of a reader, and so about the camera and not its worker."""
        self.counted += status.skipped + sum(status.dropped.values())
        if status.problem:
            self.marks.clear()

    def handover(self) -> Handover:
        """A camera that was up is taken to have gone on at its rate while nobody read it."""
        if not (last := self.last):
            return Handover(counted=self.counted)
        marks = self.marks or [last]
        # The frame that was read soonest says best when the camera sends them.
        after_seconds = time.monotonic() - min(each.read_at - each.pts_seconds for each in marks)
        first, away_seconds = marks[0], after_seconds - last.pts_seconds
        span_seconds = last.pts_seconds - first.pts_seconds
        fps = (last.frame - first.frame) / span_seconds if span_seconds > 0 else 0
        sent = last.frame + 1 + round(away_seconds * fps)
        return Handover(
            counted=self.counted,
            missed=max(sent - self.counted, 0),
            was_up=bool(self.marks),
            after_seconds=after_seconds,
        )
