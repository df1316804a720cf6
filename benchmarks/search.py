"""How long a search takes on a large store, for every mix of filters.

    python benchmarks/search.py [--sightings 1000000] [--state DIR]

The sightings are made up, and stored by the product's own code. A search is timed as the API makes
it: opening the database, the newest 100, the counts, the outages and the audit line. Filling takes
minutes; a `--state` that has been filled before is used as it is.
"""

import argparse
import itertools
import random
import statistics
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from engines.colours import COLOURS
from nodes.sightings import rows
from nodes.sightings.database import FILE, connect, writing
from nodes.sightings.outages import Span, save_span
from nodes.sightings.query import Query, Sighting
from nodes.sightings.store import Store

START, DAYS = datetime(2026, 1, 1, tzinfo=UTC), 14
# Lopsided on purpose: a filter that keeps most of the store is the slow one.
CAMERAS, CAMERA_WEIGHTS = [f"camera-{number}" for number in range(24)], [23] + [1] * 23
COLOUR_WEIGHTS = [10, 12] + [1] * (len(COLOURS) - 1)
FILTERS = {
    "camera": ["camera-0", "camera-7"],
    "zone": ["door"],
    "upper": ["black", "pink"],
    "lower": ["black"],
    "bag": [False, True],
    "since": [START + timedelta(hours=1), START + timedelta(days=DAYS - 1)],
    "until": [START + timedelta(days=1), START + timedelta(days=DAYS)],
}


def made_up(chance: random.Random, track: int, seconds: float) -> Sighting:
    stay = chance.expovariate(1 / (3600 if chance.random() < 0.01 else 15))
    upper, lower = chance.choices([None, *COLOURS], COLOUR_WEIGHTS, k=2)
    return Sighting(
        camera=chance.choices(CAMERAS, CAMERA_WEIGHTS)[0],
        track=track,
        time=START + timedelta(seconds=seconds),
        end_time=START + timedelta(seconds=seconds + stay),
        pts_seconds=seconds,
        end_pts_seconds=seconds + stay,
        zones=[zone for zone, share in (("door", 0.7), ("till", 0.2)) if chance.random() < share],
        upper=upper,
        lower=lower,
        bag=chance.choices([None, False, True], [1, 7, 2])[0],
    )


def fill(state: Path, count: int, thumbnail_bytes: int) -> None:
    chance, start, length = random.Random(0), START.timestamp(), DAYS * 86_400
    state.mkdir(0o700, parents=True, exist_ok=True)
    with connect(state, create=True) as db:
        db.execute("PRAGMA cache_size = -500000")
        for first in range(0, count, 50_000):
            with writing(db):
                for track in range(first, min(first + 50_000, count)):
                    sighting = made_up(chance, track, track / count * length)
                    rows.save(db, sighting, chance.randbytes(thumbnail_bytes), 0)
        with writing(db):
            for camera in CAMERAS:
                db.execute(
                    "INSERT INTO cameras VALUES (?, 'http://nvr/{camera}/{start}')", [camera]
                )
                save_span(db, Span(camera, None, start), start + length)
                for hour in range(DAYS * 24):
                    fell = start + (hour + chance.random()) * 3600
                    save_span(db, Span(camera, "no answer", fell), fell + 20)


def mixes() -> list[Query]:
    choices = itertools.product(*([None, *values] for values in FILTERS.values()))
    given = [dict(zip(FILTERS, choice, strict=True)) for choice in choices]
    return [
        Query.model_validate(each)
        for each in given
        if not (each["since"] and each["until"] and each["since"] > each["until"])
    ]


def milliseconds(store: Store, query: Query) -> float:
    start = time.perf_counter()
    store.search(query, "benchmark")
    return (time.perf_counter() - start) * 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sightings", type=int, default=1_000_000)
    parser.add_argument("--thumbnail-bytes", type=int, default=0, help="A search reads none.")
    parser.add_argument("--state", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        store = Store(options.state or Path(folder))
        if not (store.state / FILE).exists():
            fill(store.state, options.sightings, options.thumbnail_bytes)
        total, size = store.search(Query(), "benchmark").total, (store.state / FILE).stat().st_size
        timed = {q: statistics.median(milliseconds(store, q) for _ in range(3)) for q in mixes()}
    print(f"{total:,} sightings in {size / 1e6:.0f} MB; {len(timed)} mixes, each the median of 3")
    print(f"median {statistics.median(timed.values()):.1f} ms; the slowest:")
    for query in sorted(timed, key=timed.__getitem__, reverse=True)[:5]:
        print(f"{timed[query]:8.1f} ms  {query.filters or 'no filter'}")


if __name__ == "__main__":
    main()
