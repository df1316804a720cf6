"""A sighting to its rows, and back."""

import json
import re
import sqlite3
from collections.abc import Sequence
from datetime import UTC, datetime
from math import ceil
from typing import Any
from urllib.parse import quote

from msgspec.structs import asdict, replace

from nodes.sightings import catalogue
from nodes.sightings.query import Sighting

INSERT = """
INSERT INTO sightings (camera, track, time, end_time, pts_seconds, end_pts_seconds, zones, upper,
    lower, bag, dress, open, running_seconds)
VALUES (:camera, :track, :time, :end_time, :pts_seconds, :end_pts_seconds, :zones, :upper,
    :lower, :bag, :dress, :open, :running_seconds)"""
UPDATE = """
UPDATE sightings SET (end_time, end_pts_seconds, zones, upper, lower, bag, dress, open, running_seconds)
    = (:end_time, :end_pts_seconds, :zones, :upper, :lower, :bag, :dress, :open, :running_seconds)
WHERE id = :id"""
SELECT = """
SELECT sightings.*, recorder_url, sighting IS NOT NULL AS has_thumbnail
FROM json_each(?) AS ids CROSS JOIN sightings ON sightings.id = ids.value
LEFT JOIN cameras ON name = camera LEFT JOIN thumbnails ON sighting = sightings.id"""


def save(
    db: sqlite3.Connection, sighting: Sighting, jpeg: bytes | None, running_seconds: float
) -> int:
    """Returns its id; one without is new. What was deleted while still open does not come back."""
    values = asdict(sighting) | {
        "time": sighting.time and sighting.time.timestamp(),
        "end_time": sighting.end_time and sighting.end_time.timestamp(),
        "zones": json.dumps(sighting.zones),
        "running_seconds": running_seconds,
    }
    written = db.execute(UPDATE if sighting.id else INSERT, values)
    id = sighting.id or written.lastrowid or 0
    for (held,) in db.execute("SELECT held FROM sightings WHERE id = ?", [id]).fetchall():
        catalogue.file(db, replace(sighting, id=id, held=bool(held)))
        if jpeg:
            db.execute("REPLACE INTO thumbnails VALUES (?, ?)", [id, jpeg])
    return id


def load(db: sqlite3.Connection, ids: Sequence[int]) -> list[Sighting]:
    """Those that exist, in the order given."""
    cursor = db.execute(SELECT, [json.dumps(list(ids))])
    names = [column[0] for column in cursor.description]
    return [_sighting(dict(zip(names, row, strict=True))) for row in cursor]


def thumbnail(db: sqlite3.Connection, id: int) -> bytes | None:
    # As text, since a number that is too large for SQLite is just one that is not there.
    row = db.execute("SELECT jpeg FROM thumbnails WHERE sighting = ?", [str(id)]).fetchone()
    return row[0] if row else None


def remove(db: sqlite3.Connection, ids: Sequence[int]) -> int:
    """All but those on hold. Their cards and thumbnails go with them."""
    return db.execute(
        "DELETE FROM sightings WHERE id IN (SELECT value FROM json_each(?)) AND NOT held",
        [json.dumps(list(ids))],
    ).rowcount


def _sighting(row: dict[str, Any]) -> Sighting:
    del row["running_seconds"]
    for name in ("time", "end_time"):
        row[name] = None if row[name] is None else datetime.fromtimestamp(row[name], UTC)
    for name in ("bag", "dress", "open", "held", "has_thumbnail"):
        row[name] = None if row[name] is None else bool(row[name])
    row["zones"], template = json.loads(row["zones"]), row.pop("recorder_url")
    link = _link(template, row["camera"], row["time"], row["end_time"])
    return Sighting(**row, recorder_url=link)


def _link(
    template: str | None, camera: str, start: datetime | None, end: datetime | None
) -> str | None:
    if not (template and start and end):
        return None
    values = {"camera": quote(camera, safe="")}
    for name, seconds in (("start", int(start.timestamp())), ("end", ceil(end.timestamp()))):
        values[name] = str(seconds)
        values[f"{name}_iso"] = f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"
    return re.sub(r"\{(\w+)\}", lambda found: values.get(found[1], found[0]), template)
