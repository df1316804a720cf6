"""What an answer says besides its sightings, so that "none" is never mistaken for "nobody"."""

from collections.abc import Callable, Iterator
from datetime import datetime

from nodes.config.checks import nearest
from nodes.sightings.formats import local, printable
from nodes.sightings.query import Answer, Query

OUTAGES_TOLD = 10


def notes_on(query: Query, answer: Answer) -> Iterator[str]:
    shown = f", {len(answer.sightings):,} shown" if len(answer.sightings) < answer.total else ""
    yield f"{counted(answer.total)} found{shown}."
    yield from caveats(query, answer, local)


def caveats(query: Query, answer: Answer, when: Callable[[datetime], str]) -> Iterator[str]:
    if query.upper or query.lower or query.bag is not None:
        yield f"{answer.unknown:,} more might match: their colours or bag are unknown."
    elif answer.total:
        yield f"{answer.unknown:,} with an unknown colour."
    yield from answer.doubts
    for outage in answer.outages[:OUTAGES_TOLD]:
        camera = printable(outage.camera) if outage.camera else "any camera"
        times = f"from {when(outage.time)} to {when(outage.end_time)}"
        yield f"Nothing from {camera} {times}: {outage.reason}."
    if len(answer.outages) > OUTAGES_TOLD:
        yield "There were earlier outages too; narrow the times or the camera to see them."


def counted(number: int) -> str:
    return f"{number:,} sighting{'' if number == 1 else 's'}"


def left_out(query: Query, untimed: int, names: dict[str, list[str]]) -> Iterator[str]:
    """Why the filters may select less than was meant."""
    if untimed:
        yield f"{untimed:,} left out for having no time: their files were run without --start."
    cameras = [camera for camera in names if query.camera in (None, camera)]
    zones = sorted({zone for camera in cameras for zone in names[camera]})
    if query.camera and not cameras:
        yield printable(
            f"No camera is named {query.camera!r}; {nearest(query.camera, list(names))}"
        )
    elif query.zone and query.zone not in zones:
        yield printable(f"Nobody was ever in a zone {query.zone!r}; {nearest(query.zone, zones)}")
