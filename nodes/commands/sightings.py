"""`svp sightings`: hold, release, export and delete, and the log of it all."""

import sys
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from nodes.commands.consent import ask_to_erase
from nodes.commands.private import private_file
from nodes.commands.query import open_store, print_bytes, read_query, who
from nodes.sightings.notes import counted
from nodes.sightings.query import Query
from nodes.sightings.store import Selection, Store
from stream.errors import BadInput, Failure


def selection(
    ids: list[int] | None, options: Mapping[str, Any], *, everything: bool = False
) -> Selection:
    """Only with `everything` does no filter at all select every sighting."""
    query = read_query(options)
    if ids and query.filters:
        raise BadInput("give either ids or filters, and not both")
    if not (ids or query.filters or everything):
        raise BadInput("say which sightings: give ids, or filters such as --camera and --until")
    return ids or query


def _open(state: Path | None, chosen: Selection) -> Store:
    """A misspelt name must not pass for one with nothing to hold or delete."""
    store = open_store(state)
    for note in store.doubts(chosen):
        print(note, file=sys.stderr)
    return store


def hold(state: Path | None, chosen: Selection, *, held: bool) -> None:
    count = _open(state, chosen).hold(chosen, who(), held=held)
    print(f"{'Held' if held else 'Released'} {counted(count)}.")
    if held and isinstance(chosen, Query):
        if chosen.until and chosen.until > datetime.now(UTC):
            print("Those still to come are not held; run this again later.", file=sys.stderr)
    elif held and count < len(set(chosen)):
        raise Failure("not all of those ids are held")


def export(state: Path | None, chosen: Selection, out: Path, *, overwrite: bool) -> None:
    with private_file(out, overwrite=overwrite) as file:
        count = _open(state, chosen).export(chosen, file, who())
    print(f"Exported {counted(count)} to {out}.")


def delete(state: Path | None, chosen: Selection, *, ask: bool) -> None:
    def confirm(count: int) -> None:
        ask_to_erase(f"up to {counted(count)} for good")

    store = _open(state, chosen)
    done = store.delete(chosen, who(), everything=True, confirm=confirm if ask else None)
    print(f"Deleted {counted(done.deleted)}.")
    if done.held:
        print(f"Kept {counted(done.held)} on hold; svp sightings release ends a hold.")


def audit(state: Path | None) -> None:
    store = open_store(state)
    store.names()  # A wrong folder must not pass for one that nobody has searched.
    print_bytes(store.audit.lines())
