"""Events that wait for their receivers.

They are served from memory, so a slow or full disk delays none. A thread of its own keeps a copy
in SQLite of whatever is still waiting, for the next start. What `erasure` takes out of that copy
leaves memory too.
"""

import math
import sqlite3
import threading
import time
from collections import defaultdict, deque
from collections.abc import Container, Iterable
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import msgspec

from nodes.events.event import Event, from_json, to_json
from nodes.logs import failed_writes
from stream.errors import BadInput

FILE, FORMAT = "outbox.sqlite", 1
MAX_EVENTS = 10_000
"""For each receiver. Past it, the oldest go."""
SAVE_SECONDS = 0.25
BUSY_SECONDS = 0.5
"""Long enough for an erasure, and short enough for a stop."""

TABLE = """
CREATE TABLE IF NOT EXISTS letters (
    receiver TEXT, number INTEGER, saved REAL NOT NULL, event BLOB NOT NULL,
    PRIMARY KEY (receiver, number)
) WITHOUT ROWID
"""


@dataclass(frozen=True)
class Letter:
    number: int
    event: Event
    posted: float
    """By the monotonic clock. One from an earlier run is infinitely old."""


class Mailbox:
    """One receiver's events, oldest first. Any thread may call any method."""

    def __init__(self, letters: Iterable[Letter] = ()) -> None:
        self.letters, self.changed = deque(letters, MAX_EVENTS), threading.Condition()
        self.next_number = self.letters[-1].number + 1 if self.letters else 0
        self.dropped = 0

    def __len__(self) -> int:
        return len(self.letters)

    def post(self, event: Event) -> None:
        with self.changed:
            self.dropped += len(self.letters) == MAX_EVENTS
            self.letters.append(Letter(self.next_number, event, time.monotonic()))
            self.next_number += 1
            self.changed.notify_all()

    def oldest(self, timeout_seconds: float) -> Letter | None:
        with self.changed:
            if not self.letters:
                self.changed.wait(timeout_seconds)
            return self.letters[0] if self.letters else None

    def wake(self) -> None:
        with self.changed:
            self.changed.notify_all()

    def remove(self, letter: Letter) -> None:
        with self.changed:
            if self.letters and self.letters[0] is letter:  # It may have been pushed out since.
                self.letters.popleft()

    def clear(self) -> None:
        with self.changed:
            self.letters.clear()

    def keep(self, numbers: Container[int], *, and_from: int) -> None:
        with self.changed:
            kept = [e for e in self.letters if e.number in numbers or e.number >= and_from]
            self.letters = deque(kept, MAX_EVENTS)

    def since(self, number: int) -> tuple[range, list[Letter]]:
        """A range with the numbers of all that wait, and the letters from `number` on."""
        with self.changed:
            newer = takewhile(lambda letter: letter.number >= number, reversed(self.letters))
            first = self.letters[0].number if self.letters else self.next_number
            return range(first, self.next_number), list(newer)


class Outbox:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.version: int | None = None
        try:
            path.touch(0o600)
            self.database = sqlite3.connect(path, timeout=BUSY_SECONDS, check_same_thread=False)
            self.mailboxes = self._load()
        except (sqlite3.Error, msgspec.DecodeError, OSError) as error:
            raise BadInput(f"cannot read {path}: {error}; restore it, or remove it") from error
        self.saved = {name: box.since(box.next_number)[0] for name, box in self.mailboxes.items()}
        self.stopping, self.is_failing = threading.Event(), False
        self.thread = threading.Thread(target=self._run, name="outbox", daemon=True)
        self.thread.start()

    def mailbox(self, receiver: str) -> Mailbox:
        return self.mailboxes.setdefault(receiver, Mailbox())

    def close(self) -> None:
        self.stopping.set()
        self.thread.join()

    def _load(self) -> dict[str, Mailbox]:
        run = self.database.execute
        if (found := run("PRAGMA user_version").fetchone()[0]) not in (0, FORMAT):
            self.database.close()
            raise BadInput(f"{self.path} has format {found}; use the newer svp that wrote it")
        run("PRAGMA secure_delete = ON")
        if not found:
            self.database.executescript(f"BEGIN; {TABLE}; PRAGMA user_version = {FORMAT}; COMMIT")
        # Those of a receiver that is not configured wait too: it may be a start without --config.
        letters: defaultdict[str, list[Letter]] = defaultdict(list)
        for name, number, event in run("SELECT receiver, number, event FROM letters ORDER BY 1, 2"):
            letters[name].append(Letter(number, from_json(event), -math.inf))
        return {name: Mailbox(its) for name, its in letters.items()}

    def _run(self) -> None:
        while not self.stopping.wait(SAVE_SECONDS):
            self._try_to_save()
        self._try_to_save()
        self.database.close()

    def _try_to_save(self) -> None:
        try:
            self._drop_erased()
            with self.database:
                saved = {name: self._save(name, box) for name, box in self.mailboxes.copy().items()}
            self.saved, self.is_failing = saved, False
        except sqlite3.Error as error:
            if not self.is_failing:
                failed_writes.error(
                    "cannot write %s: %s; a restart would lose its events", self.path, error
                )
            self.is_failing = True

    def _drop_erased(self) -> None:
        run = self.database.execute
        # It changes only when another connection has written.
        if (version := run("PRAGMA data_version").fetchone()[0]) != self.version:
            for name, saved in self.saved.items():
                rows = run("SELECT number FROM letters WHERE receiver = ?", [name])
                self.mailboxes[name].keep({number for (number,) in rows}, and_from=saved.stop)
            self.version = version

    def _save(self, receiver: str, mailbox: Mailbox) -> range:
        saved = self.saved.get(receiver, range(0))
        waiting, new = mailbox.since(saved.stop)
        if saved and waiting.start > saved.start:
            self.database.execute(
                "DELETE FROM letters WHERE receiver = ? AND number < ?", [receiver, waiting.start]
            )
        if new:
            rows = [(receiver, each.number, time.time(), to_json(each.event)) for each in new]
            self.database.executemany("INSERT INTO letters VALUES (?, ?, ?, ?)", rows)
        return waiting
