"""The thread that writes sightings and applies retention, so that no frame waits for the disk."""

import logging
import math
import sqlite3
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from nodes.events.erasure import erase_before
from nodes.logs import failed_writes
from nodes.sightings import rows
from nodes.sightings.audit import Audit
from nodes.sightings.database import connect, empty_journal, writing
from nodes.sightings.outages import Span, save_span
from nodes.sightings.query import Sighting
from nodes.state.retention import Policy, Retention
from stream.errors import BadInput, Failure

log = logging.getLogger(__name__)

MAX_WAITING = 10_000
"""Sightings, or spans, that may wait for a disk that is full or busy."""
ROUND_SECONDS, SWEEP_SECONDS, COMPLAIN_SECONDS = 1, 60, 60
SWEEP_BATCH = 50


@dataclass(eq=False)
class Row:
    """Stands for a track's row. Only the writer's thread touches the id."""

    id: int = 0


@dataclass
class Changes:
    """Only the latest of each thing needs writing."""

    sightings: dict[Row, Sighting] = field(default_factory=dict)
    thumbnails: dict[Row, bytes] = field(default_factory=dict)
    span_ends: dict[Span, float] = field(default_factory=dict)
    recorder_urls: dict[str, str | None] = field(default_factory=dict)
    policy: Policy | None = None

    def add(self, later: Changes) -> int:
        """Returns how many of the oldest sightings had to make room."""
        self.sightings |= later.sightings
        self.thumbnails |= later.thumbnails
        self.span_ends |= later.span_ends
        self.recorder_urls |= later.recorder_urls
        self.policy = later.policy or self.policy
        for span in list(self.span_ends)[:-MAX_WAITING]:
            del self.span_ends[span]
        lost = list(self.sightings)[:-MAX_WAITING]
        for row in lost:
            del self.sightings[row]
            self.thumbnails.pop(row, None)
        return len(lost)


class Writer(threading.Thread):
    def __init__(self, state: Path, retention: Retention) -> None:
        super().__init__(name="sightings", daemon=True)
        self.state, self.retention = state, retention
        self.waiting, self.lock, self.stopping = Changes(), threading.Lock(), threading.Event()
        self.lost = 0
        self.cutoff = -math.inf
        """The latest `Retention.cutoff`, for other threads."""
        self.sweep_at = self.complain_at = 0.0
        with connect(state, create=True) as db:
            db.execute("UPDATE sightings SET open = 0 WHERE open")  # The last run was killed.

    @property
    def sweep_seconds(self) -> float:
        return max(min(SWEEP_SECONDS, self.retention.span_seconds / 10), ROUND_SECONDS)

    def offer(self, changes: Changes) -> None:
        with self.lock:
            self.lost += self.waiting.add(changes)

    def run(self) -> None:
        while not self.stopping.is_set():
            self._attempt()
            self.stopping.wait(ROUND_SECONDS)
        if self.waiting != Changes():
            self._attempt()

    def _attempt(self) -> None:
        try:
            with connect(self.state, create=True) as db:
                self._work(db)
        except (Failure, BadInput, OSError) as error:
            self._complain(error)

    def _work(self, db: sqlite3.Connection) -> None:
        while not self.stopping.wait(ROUND_SECONDS):
            try:
                self._write(db)
            finally:  # On a full disk, this is what may make room.
                if time.monotonic() >= self.sweep_at:
                    self._sweep(db)
        self._write(db)
        self.retention.mark()

    def _write(self, db: sqlite3.Connection) -> None:
        with self.lock:
            changes, self.waiting = self.waiting, Changes()
        try:
            self._commit(db, changes)
        except BaseException:
            with self.lock:
                self.lost += changes.add(self.waiting)
                self.waiting = changes
            raise

    def _commit(self, db: sqlite3.Connection, changes: Changes) -> None:
        if changes.policy:
            self.retention.set(changes.policy)
            self.sweep_at = 0
        running = self.retention.running_seconds
        with writing(db):
            db.executemany("REPLACE INTO cameras VALUES (?, ?)", changes.recorder_urls.items())
            span_ids = {span: save_span(db, span, end) for span, end in changes.span_ends.items()}
            row_ids = {
                row: rows.save(db, replace(new, id=row.id), changes.thumbnails.get(row), running)
                for row, new in changes.sightings.items()
            }
        # Only now, since a transaction that fails gives its ids to the next.
        for span, id in span_ids.items():
            span.id = id
        for row, id in row_ids.items():
            row.id = id

    def _sweep(self, db: sqlite3.Connection) -> None:
        """Works for one round at most, and goes on in the next if there is more."""
        deadline = time.monotonic() + ROUND_SECONDS
        while ids := self._doomed(db):
            rows.remove(db, ids)
            if time.monotonic() > deadline or self.stopping.is_set():
                return
        self.sweep_at = time.monotonic() + self.sweep_seconds
        if self._is_too_large(db):
            log.warning("no new sighting can be kept; release holds, or raise retention.gigabytes")
        self.cutoff = self.retention.cutoff()
        db.execute("DELETE FROM spans WHERE end_time < ?", [self.cutoff])
        Audit(self.state).prune()
        empty_journal(db)
        erase_before(self.state, self.cutoff)

    def _doomed(self, db: sqlite3.Connection) -> list[int]:
        """The next few that have expired or, if the file is too large, the oldest few."""
        expiry = self.retention.running_seconds - self.retention.span_seconds
        found = db.execute(
            """SELECT id FROM sightings WHERE NOT held AND NOT open AND running_seconds < ?
            ORDER BY running_seconds LIMIT ?""",
            [math.inf if self._is_too_large(db) else expiry, SWEEP_BATCH],
        )
        return [id for (id,) in found]

    def _is_too_large(self, db: sqlite3.Connection) -> bool:
        size = db.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
        return size.fetchone()[0] > self.retention.policy.max_bytes

    def _complain(self, error: Exception) -> None:
        if time.monotonic() >= self.complain_at or self.stopping.is_set():
            self.complain_at = time.monotonic() + COMPLAIN_SECONDS
            waiting = len(self.waiting.sightings)
            failed_writes.error(
                "%s (%d sightings wait, and %d are lost)", error, waiting, self.lost
            )
