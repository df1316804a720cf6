"""Media time, repaired; how far a reader lags behind it; and which frames `--max-fps` keeps."""

import math

SAME_SECONDS, MAX_JUMP_SECONDS = 1e-4, 600
FROZEN_SECONDS = 0.5
"""Stamps that fall this far behind their frames had stood still, and will not catch up."""
MAX_WAIT_SECONDS = 5
CLOCK_DRIFT = 0.001
"""How much slower than ours a camera's clock may run without looking like lag."""
SPARE_SHARE, SLACK_SECONDS = 0.5, 0.25
"""A reader has time to spare if it waits half as long as it works. It can save up this much."""


class MediaClock:
    """One rising time, out of timestamps that may be missing, repeat or go backwards."""

    def __init__(self, after_seconds: float | None = None) -> None:
        """It starts at 0, or goes on from where an earlier clock left off."""
        self.step_seconds, self.seconds = 1 / 25, after_seconds
        self.last_stamp: float | None = None
        self.repeats, self.advance_seconds = 0, 0.0
        """Each repeat of a stamp is given a step, in advance of the gap to the next one."""

    def restart(self, declared_fps: float | None, gap_seconds: float = 0) -> None:
        """A new connection, whose timestamps have nothing to do with the last one's."""
        self._learn(declared_fps or 0)
        if self.seconds is not None:
            self.seconds += max(gap_seconds - self.step_seconds, 0)
        self.last_stamp = None

    def tick(self, stamp: float | None, max_jump_seconds: float = MAX_JUMP_SECONDS) -> float:
        step = self.step_seconds
        gap = -math.inf if stamp is None or self.last_stamp is None else stamp - self.last_stamp
        if abs(gap) <= SAME_SECONDS:
            self.repeats, self.advance_seconds = self.repeats + 1, self.advance_seconds + step
        elif 0 < gap < max_jump_seconds:
            pace = gap / (self.repeats + 1)
            step = max(gap - self.advance_seconds, pace / 2)
            owed = self.advance_seconds + step - gap
            self.repeats, self.advance_seconds = 0, owed if owed < FROZEN_SECONDS else 0
            self._learn(1 / pace)
        else:
            self.repeats, self.advance_seconds = 0, 0
        self.last_stamp = stamp
        self.seconds = 0.0 if self.seconds is None else self.seconds + step
        return self.seconds

    def _learn(self, fps: float) -> None:
        if 1 <= fps <= 240:
            self.step_seconds = 1 / fps


class Lag:
    """How much later than the earliest-arriving frame of this connection a frame arrives."""

    def __init__(self) -> None:
        self.least = math.inf

    def measure(self, arrived: float, media_seconds: float) -> float:
        delay = arrived * (1 - CLOCK_DRIFT) - media_seconds
        self.least = min(self.least, delay)
        return delay - self.least


class Slack:
    """Whether a reader has time to spare. If so, a lag is the camera's own, and no backlog.

    It weighs waiting against work over the last moments, since packets may come in bursts, and
    a busy machine makes any read take a while.
    """

    def __init__(self) -> None:
        self.seconds = 0.0
        self.busy_seconds = 0.0
        """Since it last had any."""

    def note(self, waited_seconds: float, worked_seconds: float) -> None:
        spare = self.seconds + waited_seconds - SPARE_SHARE * worked_seconds
        self.seconds = min(max(spare, -SLACK_SECONDS), SLACK_SECONDS)
        self.busy_seconds = 0 if self.is_spare else self.busy_seconds + worked_seconds

    @property
    def is_spare(self) -> bool:
        return self.seconds > 0


class Pace:
    """When to show each frame of a source that comes as fast as it is read."""

    def __init__(self) -> None:
        self.origin = math.inf

    def wait_seconds(self, now: float, media_seconds: float) -> float:
        if self.origin + media_seconds - now > MAX_WAIT_SECONDS:  # The first frame, or a jump.
            self.origin = now - media_seconds
        return self.origin + media_seconds - now


class Backlog:
    """How far behind one connection's reader is, and which packets it skips to catch up."""

    def __init__(
        self, limit_seconds: float, *, is_stamped: bool = True, is_paced: bool = False
    ) -> None:
        """A source that comes as fast as it is read `is_paced` by its reader."""
        self.limit_seconds, self.is_stamped, self.is_paced = limit_seconds, is_stamped, is_paced
        self.lag, self.pace, self.slack, self.seconds = Lag(), Pace(), Slack(), 0.0
        self.is_skipping = self.was_key = False

    def measure(self, arrived: float, media_seconds: float) -> None:
        """Without stamps, it is at most as far behind as it has been without a rest."""
        self.seconds = (
            self.lag.measure(arrived, media_seconds) if self.is_stamped else self.slack.busy_seconds
        )

    def skips(self, *, is_key: bool) -> bool:
        """It takes each video packet in order. Once it has skipped one, only a key frame will do."""
        if self.seconds > self.limit_seconds and self.slack.is_spare:
            self.lag, self.pace, self.seconds = Lag(), Pace(), 0
        is_late = self.seconds > self.limit_seconds
        if is_key:  # Motion JPEG has no other kind to skip.
            self.is_skipping = is_late and self.was_key and not self.is_paced
        else:
            self.is_skipping |= is_late
        self.was_key = is_key
        return self.is_skipping


class RateLimit:
    """Admits at most `per_second` moments a second, on average and evenly."""

    def __init__(self, per_second: float | None) -> None:
        self.period = 1 / per_second if per_second else 0
        self.due = -math.inf

    def admits(self, seconds: float) -> bool:
        # Timestamps are rounded, so a frame that is a hair early is on time.
        if seconds < self.due - 0.05 * self.period:
            return False
        self.due = (self.due if seconds < self.due + self.period else seconds) + self.period
        return True
