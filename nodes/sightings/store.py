"""Everything that a user can do with the sightings, from any thread or process."""

import json
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import batched, takewhile
from pathlib import Path
from typing import IO

from msgspec.structs import replace

from nodes.events.erasure import erase_tracks
from nodes.sightings import catalogue, formats, rows
from nodes.sightings.audit import Audit
from nodes.sightings.catalogue import Lookup
from nodes.sightings.database import FILE, connect, scrub, writing
from nodes.sightings.notes import caveats, counted, left_out, notes_on
from nodes.sightings.outages import MAX_OUTAGES, find_outages
from nodes.sightings.parked import try_to_unpark, unpark
from nodes.sightings.query import Answer, Deleted, Query, Sighting
from stream.errors import BadInput, Failure

BATCH = 500
"""Sightings to a transaction, so that the service can write between them."""

type Selection = Query | Sequence[int]
"""All that match a query, whatever its limit, or those with these ids."""
type Confirm = Callable[[int], None]
"""It is told how many are selected, and may raise. What comes meanwhile is not among them."""


class Store:
    """Each call opens the database, and may wait for the disk. `who` goes into the audit log."""

    def __init__(self, state: Path) -> None:
        self.state, self.audit = state, Audit(state)

    def search(self, query: Query, who: str) -> Answer:
        parked = try_to_unpark(self.state)
        with connect(self.state) as db:
            db.execute("BEGIN")  # The rows and the counts are of one moment.
            answer = _answer(db, query, parked)
        self.audit.record(who, "search", query.filters, answer.total)
        notes = list(notes_on(query, answer))
        return replace(answer, outages=answer.outages[:MAX_OUTAGES], notes=notes)

    def names(self) -> dict[str, list[str]]:
        """Every camera that was ever run, with the zones that someone has stood in."""
        with connect(self.state) as db:
            return _names(db)

    def thumbnail(self, id: int) -> bytes | None:
        """A JPEG."""
        with connect(self.state) as db:
            return rows.thumbnail(db, id)

    def doubts(self, selection: Selection) -> list[str]:
        """Notes on what it may have been meant to select, and does not."""
        parked = try_to_unpark(self.state)
        with connect(self.state) as db:
            if isinstance(selection, Query):
                return [*parked, *left_out(selection, Lookup(db, selection).untimed(), _names(db))]
            return parked + _missing(selection, _select(db, selection))

    def hold(self, selection: Selection, who: str, *, held: bool = True) -> int:
        """Keep them from retention and deletion or, with `held=False`, release them."""
        with connect(self.state) as db:
            unpark(db, self.state)
            ids, count = self._begin(db, "hold" if held else "release", selection, who), 0
            for batch in batched(ids, BATCH, strict=False):
                with writing(db):
                    for sighting in rows.load(db, batch):
                        db.execute(
                            "UPDATE sightings SET held = ? WHERE id = ?", [held, sighting.id]
                        )
                        catalogue.file(db, replace(sighting, held=held))
                        count += 1  # One may have been deleted while this waited its turn.
        return count

    def export(
        self,
        selection: Selection,
        file: IO[bytes],
        who: str,
        is_wanted: Callable[[], bool] = lambda: True,
    ) -> int:
        """Write a ZIP archive of the sightings and their thumbnails, for as long as it is wanted."""
        parked = try_to_unpark(self.state)
        with connect(self.state) as db:
            ids = self._begin(db, "export", selection, who)
            if isinstance(selection, Query):  # Its reader may be in another time zone.
                notes = list(caveats(selection, _answer(db, selection, parked), formats.utc))
            else:
                notes = parked + _missing(selection, ids)
            sightings = takewhile(lambda _: is_wanted(), _load(db, ids))
            return formats.write_archive(file, sightings, lambda id: rows.thumbnail(db, id), notes)

    def delete(
        self,
        selection: Selection,
        who: str,
        *,
        everything: bool = False,
        confirm: Confirm | None = None,
    ) -> Deleted:
        """When it returns, nothing of them is in the files. No filter at all needs `everything`."""
        if isinstance(selection, Query) and not selection.filters and not everything:
            raise BadInput("say what to delete: a camera, a time, some other filter, or ids")
        with connect(self.state) as db:
            unpark(db, self.state)
            ids, deleted = self._begin(db, "delete", selection, who, confirm), 0
            # First, so that after a failure the same deletion still finds them.
            erase_tracks(self.state, [(s.camera, s.track) for s in _load(db, ids) if not s.held])
            for batch in batched(ids, BATCH, strict=False):
                with writing(db):
                    deleted += rows.remove(db, batch)
            try:
                scrub(db)
            except sqlite3.OperationalError as error:
                raise Failure(
                    f"deleted {counted(deleted)}, but traces may be left in {self.state / FILE}: "
                    f"{error}; check its disk and the temporary folder's, and delete again"
                ) from error
            # A stop meanwhile may have parked their last changes.
            if faults := unpark(db, self.state):
                raise Failure(
                    f"deleted {counted(deleted)}, but traces may be left in a parked file: {faults[0]}"
                )
            return Deleted(deleted=deleted, held=len(_select(db, ids)))

    def _begin(
        self,
        db: sqlite3.Connection,
        action: str,
        selection: Selection,
        who: str,
        confirm: Confirm | None = None,
    ) -> list[int]:
        if (ids := _select(db, selection)) and confirm:
            confirm(len(ids))
        what = selection.filters if isinstance(selection, Query) else {"ids": ids}
        self.audit.record(who, action, what, len(ids))
        return ids


def _answer(db: sqlite3.Connection, query: Query, parked: list[str]) -> Answer:
    """Without its notes."""
    lookup = Lookup(db, query)
    total, unknown = lookup.counts()
    return Answer(
        sightings=rows.load(db, lookup.newest(query.limit, query.offset)),
        total=total,
        unknown=unknown,
        outages=find_outages(db, query, time.time()),
        doubts=[*parked, *left_out(query, lookup.untimed(), _names(db))],
        notes=[],
    )


def _missing(asked: Sequence[int], found: list[int]) -> list[str]:
    missing = sorted(set(asked) - set(found))
    return [f"There is no sighting {id}; it may have expired." for id in missing]


def _select(db: sqlite3.Connection, selection: Selection) -> list[int]:
    if isinstance(selection, Query):
        return Lookup(db, selection).newest()
    found = db.execute(
        "SELECT id FROM sightings WHERE id IN (SELECT value FROM json_each(?))",
        [json.dumps(list(selection))],
    )
    return [id for (id,) in found]


def _load(db: sqlite3.Connection, ids: list[int]) -> Iterator[Sighting]:
    return (
        sighting for batch in batched(ids, BATCH, strict=False) for sighting in rows.load(db, batch)
    )


def _names(db: sqlite3.Connection) -> dict[str, list[str]]:
    found = db.execute(
        """SELECT name, (
            SELECT json_group_array(zone) FROM drawers WHERE camera = name AND zone != ? AND NOT held
        ) FROM cameras ORDER BY name""",
        [catalogue.ANY],
    )
    return {camera: json.loads(zones) for camera, zones in found}
