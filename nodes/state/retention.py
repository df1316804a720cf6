"""How long things are kept, by a clock that a wrong date cannot hurry."""

import logging
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path

from msgspec import Struct

from nodes.state.folder import Stored
from stream.errors import BadInput, cause_of

log = logging.getLogger(__name__)

DAY_SECONDS = 86_400
MARK_SECONDS, STEP_SECONDS = 600, 60
SEGMENT_NAME = "%Y-%m-%dT%H%M%S.%fZ"


class Policy(Struct):
    days: float = 14
    gigabytes: float = 10
    """For the sightings, and again for the segments under `--out`."""

    @property
    def max_bytes(self) -> float:
        return self.gigabytes * 1e9


class Ledger(Struct):
    policy: Policy
    marks: list[tuple[float, float]] = []
    """Seconds that the service has run in all, each with what the wall clock said then."""


class Retention:
    """Age is the time that the service has run since, which is never more than the true age."""

    def __init__(self, state: Path, policy: Policy | None) -> None:
        """Without a `policy`, the stored one holds."""
        self.ledger = Stored(state / "retention.json", Ledger, Ledger(Policy()))
        marks = self.ledger.value.marks
        self.origin = time.monotonic() - (marks[-1][0] if marks else 0)
        self.ledger.value.policy = policy or self.policy
        self._add_mark()
        try:
            self.ledger.save()
        except OSError as error:
            raise BadInput(f"cannot keep state in {state}: {cause_of(error)}; make room") from error

    @property
    def policy(self) -> Policy:
        return self.ledger.value.policy

    @property
    def span_seconds(self) -> float:
        return self.policy.days * DAY_SECONDS

    @property
    def running_seconds(self) -> float:
        """Over all runs with this state. A crash may set it back to the last mark."""
        return time.monotonic() - self.origin

    def catch_up(self, running_seconds: float) -> None:
        """With a reading from elsewhere, which a ledger that is lost or stale falls short of."""
        self.origin = min(self.origin, time.monotonic() - running_seconds)

    def set(self, policy: Policy) -> None:
        self.ledger.value.policy = policy
        self.ledger.try_to_save()

    def mark(self) -> None:
        self._add_mark()
        self.ledger.try_to_save()

    def cutoff(self) -> float:
        """For what bears only a date: before this Unix time, it has expired. Call it every minute."""
        ledger, span = self.ledger.value, self.span_seconds
        running, now = self.running_seconds, time.time()
        older = sum(ran <= running - span for ran, _ in ledger.marks)
        ledger.marks = ledger.marks[max(older - 1, 0) :]
        ran, then = ledger.marks[-1]
        stepped_back = now - then < running - ran - STEP_SECONDS
        if stepped_back or running - ran >= min(MARK_SECONDS, span / 10):
            self.mark()
        return min(now - span, *(wall for _, wall in ledger.marks))

    def _add_mark(self) -> None:
        self.ledger.value.marks.append((self.running_seconds, time.time()))


def prune_segments(out: Path, cutoff: float, max_bytes: float) -> None:
    """Delete expired segments, and then the oldest until the rest fit. A camera's last may be open."""
    closed, total, now = [], 0, datetime.now(UTC).strftime(SEGMENT_NAME)
    for camera in out.glob("*/"):
        segments = sorted(filter(_is_segment, camera.glob("*")))
        # After the clock has stepped back, the open one is the last that is not in the future.
        last = segments[-1:] + [folder for folder in segments if folder.name <= now][-1:]
        for folder in segments:
            with _going_on(folder):
                written, size = _measure(folder) if folder in last else _measure_once(folder)
                total += size
                if folder not in last or written < cutoff:
                    closed.append((written, size, folder))
    for written, size, folder in sorted(closed):
        if written < cutoff or total > max_bytes:
            total -= size  # Even if it stays, newer ones shall not pay for that.
            with _going_on(folder):
                shutil.rmtree(folder)


@contextmanager
def _going_on(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        log.error("cannot apply retention to %s: %s", folder, cause_of(error))


def _measure(folder: Path) -> tuple[float, int]:
    """When it was last written, and the bytes of disk that it takes."""
    stats = [file.lstat() for file in (folder, *folder.rglob("*"))]
    return max(s.st_mtime for s in stats), sum(s.st_blocks * 512 for s in stats)


# A closed segment never changes, and may hold an hour of label pictures.
_measure_once = lru_cache(100_000)(_measure)


def _is_segment(folder: Path) -> bool:
    try:
        datetime.strptime(folder.name, SEGMENT_NAME)
    except ValueError:
        return False
    return folder.is_dir(follow_symlinks=False)
