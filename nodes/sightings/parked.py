"""What a stop could not get into the database, in a file beside it until somebody can.

The writer may yet have stored some of it in its last moments, and whoever stores it may be killed
before removing the file. So storing it twice must do no harm.
"""

import sqlite3
import uuid
from contextlib import suppress
from pathlib import Path

from filelock import FileLock
from msgspec import Struct

from nodes.logs import failed_writes
from nodes.sightings import rows
from nodes.sightings.database import connect, writing
from nodes.sightings.outages import Span, save_span
from nodes.sightings.query import Sighting
from nodes.state.folder import Stored
from stream.errors import BadInput, cause_of

FOLDER = "parked"


class Parked(Struct):
    sightings: list[tuple[Sighting, bytes | None]] = []
    """With their thumbnails. One that has no id was not known to be stored."""
    spans: list[tuple[int | None, Span, float]] = []
    """With their ids, likewise, and their ends."""
    recorder_urls: dict[str, str | None] = {}
    last_id: int = 0
    """Any sighting that was stored without the writer knowing has a higher one."""
    running_seconds: float = 0


def park(state: Path, parked: Parked) -> bool:
    """A failure is logged. Each stop has its own file, since an earlier one may still be there."""
    try:
        with _draft_lock(state):
            Stored(state / FOLDER / f"{uuid.uuid4().hex}.json", Parked, parked).save()
    except OSError as error:
        failed_writes.error("cannot write to %s: %s", state / FOLDER, cause_of(error))
        return False
    return True


def unpark(db: sqlite3.Connection, state: Path) -> list[BadInput]:
    """Returns why any file is unreadable, and stays. With nothing parked, it needs no lock."""
    for draft in list(state.glob(f"{FOLDER}/*.partial")):
        with _draft_lock(state):  # If it is still there then, its stop was cut off.
            draft.unlink(missing_ok=True)
    faults = []
    for path in _files(state):
        try:
            with writing(db):
                _store(db, Stored(path, Parked, Parked()).value)
            path.unlink(missing_ok=True)
        except BadInput as error:
            if path.exists():  # Or somebody else has just stored it.
                faults.append(error)
    return faults


def try_to_unpark(state: Path) -> list[str]:
    """For a reader, which does not wait for the database. Returns notes on what it will miss."""
    if _files(state):
        with connect(state) as db, suppress(sqlite3.OperationalError, OSError):
            db.execute("PRAGMA busy_timeout = 0")
            unpark(db, state)
    return [
        f"What is in {FOLDER}/{path.name} is left out: the database is busy, or that file unreadable."
        for path in _files(state)
    ]


def _files(state: Path) -> list[Path]:
    return list(state.glob(f"{FOLDER}/*.json"))


def _draft_lock(state: Path) -> FileLock:
    return FileLock(state / f"{FOLDER}.lock", mode=0o600)


def _store(db: sqlite3.Connection, parked: Parked) -> None:
    db.executemany("INSERT OR IGNORE INTO cameras VALUES (?, ?)", parked.recorder_urls.items())
    known = [sighting.id for sighting, _ in parked.sightings if sighting.id]
    later = [id for (id,) in db.execute("SELECT id FROM sightings WHERE id > ?", [parked.last_id])]
    ids = {(s.camera, s.track, s.pts_seconds): s.id for s in rows.load(db, known + later)}
    for sighting, jpeg in parked.sightings:
        id = ids.get((sighting.camera, sighting.track, sighting.pts_seconds), 0)
        if id or not sighting.id:  # Otherwise it has been deleted.
            sighting.id = id
            rows.save(db, sighting, jpeg, parked.running_seconds)
    found = db.execute("SELECT camera, problem IS NULL, time, id FROM spans")
    span_ids = {(camera, is_up, time): id for camera, is_up, time, id in found}
    for span_id, span, end in parked.spans:
        key = span.camera, span.problem is None, span.time
        save_span(db, span, end, span_id or span_ids.get(key))
