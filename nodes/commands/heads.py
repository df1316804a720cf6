"""`svp heads`: the stored heads of a state folder."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

import msgspec

from engines.weights import Weights
from nodes.commands.consent import ask_to_erase
from nodes.machine import default_state_folder
from nodes.sightings.formats import local, printable
from nodes.state.folder import locked
from nodes.state.heads import Heads
from stream.errors import BadInput


def show(state: Path | None, weights: Path | None, *, json: bool) -> None:
    state, digest = state or default_state_folder(), Weights.at(weights).digest()
    for camera in (cameras := _cameras(state)):
        heads = Heads(state, camera, digest)
        facts = {"camera": camera, **msgspec.structs.asdict(heads.listing())}
        print(msgspec.json.encode(facts).decode() if json else _line(camera, heads))
    if not cameras:
        print("No camera has learnt anything yet.", file=sys.stderr)


@contextmanager
def changing(state: Path | None, camera: str, weights: Path | None) -> Iterator[Heads]:
    state, digest = state or default_state_folder(), Weights.at(weights).digest()
    if camera not in (cameras := _cameras(state)):
        known = ", ".join(map(printable, cameras)) or "none yet"
        raise BadInput(f"{state} has no heads of {camera!r}; its cameras with heads: {known}")
    with locked(state, cure="change its heads in the console or through the API, or stop it"):
        yield (heads := Heads(state, camera, digest))
    print(_line(camera, heads))


def reset(state: Path | None, camera: str, weights: Path | None, *, ask: bool) -> None:
    with changing(state, camera, weights) as heads:
        if ask:
            ask_to_erase(f"all that {camera!r} has learnt")
        heads.reset()


def _cameras(state: Path) -> list[str]:
    if not state.is_dir():
        raise BadInput(f"there is no state folder {state}; give the --state that svp run has")
    return sorted(unquote(folder.name) for folder in state.glob("heads/*/"))


def _line(camera: str, heads: Heads) -> str:
    listing = heads.listing()
    facts = [
        f"adapted {' and '.join(listing.serving)}" if listing.serving else "base heads",
        f"{listing.heads} stored",
        f"{listing.other_heads} for other weights" * bool(listing.other_heads),
        "frozen" * listing.frozen,
        *(f"last {a.outcome.replace('_', ' ')} {local(a.time)}" for a in listing.attempts[:1]),
    ]
    return f"{printable(camera)}: {', '.join(filter(None, facts))}"
