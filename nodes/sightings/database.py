"""The SQLite file, which the service writes while commands and the API's threads use it.

Python uses the system's SQLite, which is 3.34 on RHEL 9. So there is no RETURNING, and no `->>`.
"""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Literal

from stream.errors import BadInput, Failure

FILE, FORMAT = "sightings.db", 1
BUSY_SECONDS = 10

TABLES = f"""
PRAGMA auto_vacuum = FULL;
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE sightings (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    camera TEXT NOT NULL,
    track INTEGER NOT NULL,
    time REAL,  -- Unix time, as are all times here
    end_time REAL,
    pts_seconds REAL NOT NULL,
    end_pts_seconds REAL NOT NULL,
    zones TEXT NOT NULL,  -- a JSON list
    upper TEXT,
    lower TEXT,
    bag INTEGER,
    dress INTEGER,
    open INTEGER NOT NULL,
    held INTEGER NOT NULL DEFAULT 0,
    running_seconds REAL NOT NULL  -- retention's clock, when this was last written
);
CREATE INDEX open_sightings ON sightings (id) WHERE open;
CREATE INDEX expiring_sightings ON sightings (running_seconds) WHERE NOT held AND NOT open;
CREATE TABLE thumbnails (
    sighting INTEGER PRIMARY KEY REFERENCES sightings ON DELETE CASCADE,
    jpeg BLOB NOT NULL
);
CREATE TABLE cameras (name TEXT PRIMARY KEY, recorder_url TEXT);

-- catalogue.py explains these two.
CREATE TABLE drawers (
    id INTEGER PRIMARY KEY,
    camera TEXT NOT NULL,
    zone TEXT NOT NULL,
    held INTEGER NOT NULL,
    UNIQUE (camera, zone, held)
);
CREATE TABLE cards (
    divider INTEGER NOT NULL,
    time REAL NOT NULL,
    sighting INTEGER NOT NULL REFERENCES sightings ON DELETE CASCADE,
    end_time REAL NOT NULL,
    PRIMARY KEY (divider, time, sighting)
) WITHOUT ROWID;
CREATE INDEX cards_of_sighting ON cards (sighting);

-- And outages.py this one.
CREATE TABLE spans (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    camera TEXT NOT NULL,
    problem TEXT,
    time REAL NOT NULL,
    end_time REAL NOT NULL
);
CREATE INDEX watched_spans ON spans (camera, time) WHERE problem IS NULL;
CREATE INDEX down_spans ON spans (end_time, time, camera) WHERE problem IS NOT NULL;
PRAGMA user_version = {FORMAT};
COMMIT;
"""


@contextmanager
def connect(state: Path, *, create: bool = False) -> Iterator[sqlite3.Connection]:
    """Only the run that holds the state folder's lock may `create`."""
    path = state / FILE
    try:
        if create:
            path.touch(0o600)  # SQLite gives its other two files the same mode.
        elif not path.exists():
            raise BadInput(f"{state} holds no sightings; give the --state that svp run was given")
        with closing(sqlite3.connect(path, timeout=BUSY_SECONDS, isolation_level=None)) as db:
            db.executescript("PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON")
            found = db.execute("PRAGMA user_version").fetchone()[0]
            if create and not found:
                db.executescript(TABLES)
            elif found != FORMAT:
                raise BadInput(f"{path} has format {found}; use the svp that wrote it")
            yield db
    except sqlite3.OperationalError as error:
        is_busy = error.sqlite_errorname.startswith("SQLITE_BUSY")
        cure = "a deletion may be under way" if is_busy else "check its disk and its owner"
        raise Failure(f"cannot use {path}: {error}; {cure}") from error
    except sqlite3.DatabaseError as error:
        raise BadInput(
            f"cannot read {path}: {error}; stop svp, and restore it, or remove it"
        ) from error
    except PermissionError as error:
        raise BadInput(f"cannot use {path}: permission denied; run as its owner") from error


@contextmanager
def writing(db: sqlite3.Connection) -> Iterator[None]:
    """Locks at once: SQLite waits its turn for that, but not to upgrade a read to a write."""
    with db:
        db.execute("BEGIN IMMEDIATE")
        yield


def identity(state: Path) -> int | None:
    """It changes when the file is removed or replaced, which a connection does not notice."""
    try:
        return (state / FILE).stat().st_ino
    except FileNotFoundError:
        return None


def empty_journal(db: sqlite3.Connection) -> Literal["emptied", "being read", "being emptied"]:
    """The write-ahead log holds old pages, deleted ones too."""
    is_busy, pages, _ = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    if not is_busy:
        return "emptied"
    return "being emptied" if pages < 0 else "being read"


def scrub(db: sqlite3.Connection) -> None:
    """Write the file anew: `secure_delete` misses the copies that moving rows between pages leaves.

    They lie in the unused middle of pages that the row was once on (`rebuildPage` in btree.c).
    Nothing records which pages those were, and no statement clears that part of one.
    """
    db.execute("VACUUM")
    # SQLite waits for readers, but not for another connection's checkpoint, which then has the
    # whole file to copy.
    while (journal := empty_journal(db)) == "being emptied":
        time.sleep(0.1)
    if journal == "being read":
        raise sqlite3.OperationalError("another program is reading it")
