"""The thread that writes sightings and applies retention, so that no frame waits for the disk."""

import logging
import math
import sqlite3
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from nodes.events.erasure import erase_outside
from nodes.logs import failed_writes
from nodes.sightings import rows
from nodes.sightings.audit import Audit
from nodes.sightings.database import FILE, connect, empty_journal, identity, writing
from nodes.sightings.outages import Span, forget_outside, save_span
from nodes.sightings.parked import Parked, park, unpark
from nodes.sightings.query import Sighting
from nodes.state.reserve import Reserve
from nodes.state.retention import Policy, Retention
from stream.errors import BadInput, Failure

log = logging.getLogger(__name__)

MAX_WAITING = 10_000
"""Sightings, or spans, that may wait for a disk that is full or busy."""
ROUND_SECONDS, SWEEP_SECONDS, COMPLAIN_SECONDS = 1, 60, 60
SWEEP_BATCH = 50
NAME_CAMERA = "REPLACE INTO cameras VALUES (?, ?)"


class Row:
    """Stands for a track's row, whose id only the writer knows."""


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
        self.in_hand = Changes()
        """Taken from `waiting`, and not yet stored."""
        self.lost = 0
        self.cutoff, self.horizon = -math.inf, math.inf
        """The latest from `Retention`, for other threads."""
        self.swept_to = -math.inf
        """The `running_seconds` of the last sighting that retention took, for its age or for room."""
        self.sweep_at = self.complain_at = 0.0
        self.reserve = Reserve(state)
        self.recorder_urls: dict[str, str | None] = {}
        self.ids: WeakKeyDictionary[Row | Span, int] = WeakKeyDictionary()
        self.identity: int | None = None
        """Of the file that those ids are in. None once it is known to be gone."""
        self.last_id = 0
        """The highest that a sighting is known to have there."""
        self.is_tidy = False
        """What the last run left undone there has been done."""
        self.has_parked = False
        """What waits is then for others to store, and they may have done so already."""
        with connect(state, create=True) as db:
            self._take_over(db)
            try:
                db.execute("PRAGMA busy_timeout = 0")
                self._tidy(db)
            except sqlite3.OperationalError as error:
                # No camera waits for a deletion to end, or for room: the thread tries again.
                if error.sqlite_errorname.startswith("SQLITE_READONLY"):
                    raise

    @property
    def sweep_seconds(self) -> float:
        return max(min(SWEEP_SECONDS, self.retention.span_seconds / 10), ROUND_SECONDS)

    def offer(self, changes: Changes) -> None:
        with self.lock:
            self.lost += self.waiting.add(changes)

    def park(self) -> tuple[int, bool]:
        """At a stop: how many sightings the database has not taken, and whether they are safe."""
        with self.lock:
            sightings = self.in_hand.sightings | self.waiting.sightings
            thumbnails = self.in_hand.thumbnails | self.waiting.thumbnails
            span_ends = self.in_hand.span_ends | self.waiting.span_ends
            urls = self.in_hand.recorder_urls | self.waiting.recorder_urls
            ids, last_id, self.has_parked = dict(self.ids), self.last_id, True
        parked = Parked(
            [(replace(s, id=ids.get(row, 0)), thumbnails.get(row)) for row, s in sightings.items()],
            [(ids.get(span), span, end) for span, end in span_ends.items()],
            urls,
            last_id,
            self.retention.running_seconds,
        )
        return len(sightings), not (sightings or span_ends) or park(self.state, parked)

    def run(self) -> None:
        while not self.stopping.is_set():
            self._attempt(self._work)
            self._adopt_policy()
            if self._is_sweep_due():  # The work has failed, and this may be what makes room.
                with self.reserve.at_hand():
                    self._attempt(self._sweep)
            self.stopping.wait(ROUND_SECONDS)
        if self.waiting != Changes():
            self._attempt(self._work)

    def _catch_up(self, db: sqlite3.Connection) -> None:
        (latest,) = db.execute(
            "SELECT max(running_seconds) FROM sightings WHERE NOT held AND NOT open"
        ).fetchone()
        self.retention.catch_up(latest or 0)

    def _take_over(self, db: sqlite3.Connection) -> None:
        self._catch_up(db)
        db.executemany(NAME_CAMERA, self.recorder_urls.items())
        (last_id,) = db.execute("SELECT coalesce(max(id), 0) FROM sightings").fetchone()
        with self.lock:
            self.ids.clear()
            self.last_id = last_id
        self.identity, self.is_tidy = identity(self.state), False

    def _tidy(self, db: sqlite3.Connection) -> None:
        if not self.is_tidy:
            db.execute("UPDATE sightings SET open = 0 WHERE open")  # The last run was killed.
            for fault in unpark(db, self.state):
                log.error("%s", fault)
            self._catch_up(db)
            self.is_tidy = True

    def _attempt(self, task: Callable[[sqlite3.Connection], None]) -> None:
        try:
            is_same = self._has_same_file()
            with connect(self.state, create=True) as db:
                if not is_same:
                    log.warning("%s was removed or replaced; going on with it as it is now", FILE)
                    self._take_over(db)
                task(db)
        except (Failure, BadInput, OSError) as error:
            self._complain(error)

    def _work(self, db: sqlite3.Connection) -> None:
        while True:
            is_last = self.stopping.wait(ROUND_SECONDS)
            if not self._has_same_file():
                self.identity = None  # The next file may be given the same number.
                empty_journal(db)  # Or the next file would take it for its own.
                return
            self._adopt_policy()
            self._tidy(db)
            self._write(db)
            if is_last:
                self.retention.mark()
                return
            if self._is_sweep_due():
                self._sweep(db)
                self.reserve.fill()

    def _has_same_file(self) -> bool:
        return self.identity is not None and self.identity == identity(self.state)

    def _is_sweep_due(self) -> bool:
        return time.monotonic() >= self.sweep_at and not self.stopping.is_set()

    def _adopt_policy(self) -> None:
        with self.lock:
            policy, self.waiting.policy = self.waiting.policy, None
        if policy:
            self.retention.set(policy)
            self.sweep_at = 0

    def _write(self, db: sqlite3.Connection) -> None:
        with self.lock:
            self.in_hand, self.waiting = self.waiting, Changes(policy=self.waiting.policy)
        try:
            self._commit(db, self.in_hand)
        except BaseException:
            with self.lock:
                self.lost += self.in_hand.add(self.waiting)
                self.waiting = self.in_hand
            raise
        finally:
            self.in_hand = Changes()

    def _commit(self, db: sqlite3.Connection, changes: Changes) -> None:
        running, ids = self.retention.running_seconds, dict[Row | Span, int]()
        with writing(db):
            if self.has_parked:
                return
            db.executemany(NAME_CAMERA, changes.recorder_urls.items())
            for span, end in changes.span_ends.items():
                ids[span] = save_span(db, span, end, self.ids.get(span))
            for row, new in changes.sightings.items():
                sighting = replace(new, id=self.ids.get(row, 0))
                ids[row] = rows.save(db, sighting, changes.thumbnails.get(row), running)
        self.recorder_urls |= changes.recorder_urls
        with self.lock:  # Only now, since a transaction that fails gives its ids to the next.
            self.ids |= ids
            self.last_id = max([self.last_id, *(ids[row] for row in changes.sightings)])

    def _sweep(self, db: sqlite3.Connection) -> None:
        """Works for one round at most, and goes on in the next if there is more."""
        deadline = time.monotonic() + ROUND_SECONDS
        while doomed := self._doomed(db):
            rows.remove(db, list(doomed))
            self.swept_to = max(doomed.values())
            if time.monotonic() > deadline or self.stopping.is_set():
                return
        self.sweep_at = time.monotonic() + self.sweep_seconds
        if self._is_too_large(db):
            log.warning("no new sighting can be kept; release holds, or raise retention.gigabytes")
        self.cutoff, self.horizon = self.retention.cutoff(), self.retention.horizon()
        forget_outside(db, max(self.cutoff, self.retention.date_at(self.swept_to)), self.horizon)
        Audit(self.state).prune()
        empty_journal(db)
        erase_outside(self.state, self.cutoff, self.horizon)

    def _doomed(self, db: sqlite3.Connection) -> dict[int, float]:
        """The next few that have expired or, if the file is too large, the oldest few."""
        expiry = self.retention.running_seconds - self.retention.span_seconds
        found = db.execute(
            """SELECT id, running_seconds FROM sightings
            WHERE NOT held AND NOT open AND running_seconds < ? ORDER BY running_seconds LIMIT ?""",
            [math.inf if self._is_too_large(db) else expiry, SWEEP_BATCH],
        )
        return dict(found)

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
