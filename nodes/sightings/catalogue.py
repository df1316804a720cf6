"""The index that answers any mix of filters by reading ranges, laid out like a card catalogue.

There is a *drawer* for each camera, zone and hold, where each may also be "any". A sighting has a
*card* in every drawer that it belongs in. In a drawer, a *divider* stands for each look (upper
colour, lower colour, bag), and behind it the cards are in order of time. So a search opens one
drawer, and reads next to no card that it does not count.
"""

import json
import math
import sqlite3
from collections.abc import Iterable
from itertools import product
from typing import NamedTuple

from engines.colours import COLOURS
from nodes.sightings.query import Query, Sighting

ANY = ""
"""No camera or zone can have this name."""
UNTIMED = -1e15
"""The time on the cards of a file that was not told its start: before any date."""
BRIEF_SECONDS = 600
"""Longer stays have dividers of their own, so that the rest need looking for only this far back."""


class Divider(NamedTuple):
    upper: str | None
    lower: str | None
    bag: bool | None
    is_long: bool


_COLOURS = (None, *sorted(COLOURS))
NUMBERS = {
    Divider(*values): number
    for number, values in enumerate(product(_COLOURS, _COLOURS, (None, False, True), (False, True)))
}
"""These are stored, so a change to them is a new format."""


def file(db: sqlite3.Connection, sighting: Sighting) -> None:
    """Replace the sighting's cards."""
    start, end = (t.timestamp() if t else UNTIMED for t in (sighting.time, sighting.end_time))
    is_long = end - start > BRIEF_SECONDS
    number = NUMBERS[Divider(sighting.upper, sighting.lower, sighting.bag, is_long)]
    db.execute("DELETE FROM cards WHERE sighting = ?", [sighting.id])
    for label in product((ANY, sighting.camera), (ANY, *sighting.zones), {False, sighting.held}):
        drawer = _drawer(db, *label)
        if not drawer:
            db.execute("INSERT INTO drawers (camera, zone, held) VALUES (?, ?, ?)", label)
            drawer = _drawer(db, *label)
        db.execute(
            "INSERT INTO cards VALUES (?, ?, ?, ?)", [drawer + number, start, sighting.id, end]
        )


def _drawer(db: sqlite3.Connection, camera: str, zone: str, held: bool) -> int:
    """Its first divider; or 0, where there are no cards, if there is no such drawer."""
    label = [camera, zone, held]
    row = db.execute(
        "SELECT id FROM drawers WHERE (camera, zone, held) = (?, ?, ?)", label
    ).fetchone()
    return row[0] * len(NUMBERS) if row else 0


class Lookup:
    """One query's way through the catalogue."""

    def __init__(self, db: sqlite3.Connection, query: Query) -> None:
        self.db, self.asked = db, (query.upper, query.lower, query.bag)
        self.drawer = _drawer(db, query.camera or ANY, query.zone or ANY, query.held)
        self.is_timed = bool(query.since or query.until)
        self.since = query.since.timestamp() if query.since else UNTIMED + self.is_timed
        self.until = query.until.timestamp() if query.until else math.inf
        self.matching = self._dividers(or_unknown=False)

    def newest(self, limit: int = -1, offset: int = 0) -> list[int]:
        """The ids of the matches."""
        rows = self.db.execute(
            """SELECT sighting FROM json_each(:dividers) CROSS JOIN cards
            WHERE divider = value AND time BETWEEN iif(value % 2, -9e999, :earliest) AND :until
            AND end_time >= :since ORDER BY time DESC, sighting DESC LIMIT :limit OFFSET :offset""",
            self._values(self.matching) | {"limit": limit, "offset": offset},
        )
        return [id for (id,) in rows]

    def counts(self) -> tuple[int, int]:
        """`Answer.total` and `Answer.unknown`. No card is read twice."""
        matching = self.matching
        if any(wanted is not None for wanted in self.asked):
            return self._count(matching), self._count(self._dividers(or_unknown=True) - matching)
        known = {divider for divider in matching if divider.upper and divider.lower}
        unknown = self._count(matching - known)
        return self._count(known) + unknown, unknown

    def untimed(self) -> int:
        """How many are left out only because they have no time."""
        return self._count(self.matching, since=UNTIMED, until=UNTIMED) if self.is_timed else 0

    def _dividers(self, *, or_unknown: bool) -> set[Divider]:
        return {
            divider
            for divider in NUMBERS
            if all(
                wanted in (None, value) or (or_unknown and value is None)
                for wanted, value in zip(self.asked, divider, strict=False)
            )
        }

    def _count(self, dividers: Iterable[Divider], **times: float) -> int:
        # Those who came within the times need no test, which halves the cost of a card.
        return self.db.execute(
            """SELECT (
                SELECT count(*) FROM json_each(:dividers) CROSS JOIN cards
                WHERE divider = value AND time BETWEEN :since AND :until
            ) + (
                SELECT count(*) FROM json_each(:dividers) CROSS JOIN cards
                WHERE divider = value AND time >= iif(value % 2, -9e999, :earliest)
                AND time < :since AND end_time >= :since
            )""",
            self._values(dividers) | times,
        ).fetchone()[0]

    def _values(self, dividers: Iterable[Divider]) -> dict[str, str | float]:
        """Odd dividers are those of long stays."""
        return {
            "dividers": json.dumps([self.drawer + NUMBERS[divider] for divider in dividers]),
            "earliest": self.since - BRIEF_SECONDS,
            "since": self.since,
            "until": self.until,
        }
