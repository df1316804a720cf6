"""What a stop could not get into the database, in a file beside it until somebody can.

The writer may yet have stored some of it in its last moments, and whoever stores it may be killed
before removing the file. So storing it twice must do no harm.
"""

import sqlite3
import uuid
from pathlib import Path

from msgspec import Struct

from nodes.sightings import rows
from nodes.sightings.database import writing
from nodes.sightings.outages import Span, save_span
from nodes.sightings.query import Sighting
from nodes.state.folder import Stored
from stream.errors import BadInput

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
    return Stored(state / FOLDER / f"{uuid.uuid4().hex}.json", Parked, parked).try_to_save()


def unpark(db: sqlite3.Connection, state: Path) -> None:
    """It needs the database's lock only if something is parked."""
    for path in list(state.glob(f"{FOLDER}/*.json")):
        with writing(db):
            try:
                _store(db, Stored(path, Parked, Parked()).value)
            except BadInput:
                if path.exists():  # Or somebody else has just stored it.
                    raise
        path.unlink(missing_ok=True)


def clear_drafts(state: Path) -> None:
    """Those of a stop that was cut off. Only for the run that holds the state folder's lock."""
    for path in state.glob(f"{FOLDER}/*.partial"):
        path.unlink()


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
