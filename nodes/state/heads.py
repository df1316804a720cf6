"""A camera's adapted heads, and the history of AdaptNet's attempts."""

import logging
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, get_args

from msgspec import Struct
from msgspec.structs import replace
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from nodes.state.folder import Stored, write_whole
from stream.errors import BadInput
from stream.messages import HeadSet, Network, Outcome, Packed, Update
from stream.names import escaped

log = logging.getLogger(__name__)

FORMATS = ("1", "2")
"""A file of the first holds the parser's head. One of the second holds both, either or neither."""
KEPT_HEADS, KEPT_ATTEMPTS = 10, 200
VERSIONS = "[0-9]" * 8 + ".safetensors"


class Attempt(Struct):
    time: datetime
    outcome: Outcome
    serving_error: float | None = None
    candidate_error: float | None = None
    network: Network | None = None
    cause: Literal["gate", "scene", "user", "reset"] | None = None


class History(Struct, frozen=True):
    frozen: bool = False
    attempts: list[Attempt] = []


class Listing(Struct):
    frozen: bool
    serving: list[Network]
    """Those whose adapted head serves."""
    heads: int
    other_heads: int
    """Made for other base weights. They never serve."""
    attempts: list[Attempt]
    """Newest first."""


def history_of(state: Path, camera: str) -> Stored[History]:
    return Stored(state / "heads" / escaped(camera) / "history.json", History, History())


class Heads:
    """Each version is all that served from then on. It is filed under the digest of its base weights."""

    def __init__(self, state: Path, camera: str, base: str) -> None:
        self.base, self.history = base, history_of(state, camera)
        self.folder = self.history.path.with_name(base)

    @property
    def frozen(self) -> bool:
        return self.history.value.frozen

    def versions(self) -> list[Path]:
        """Oldest first."""
        return sorted(self.folder.glob(VERSIONS))

    def serving(self) -> HeadSet:
        """The newest version that opens."""
        for path in reversed(self.versions()):
            if (heads := self._read(path)) is not None:
                return heads
            log.warning("%s is damaged or from a newer release; using the head before it", path)
        return {}

    def listing(self) -> Listing:
        ours, stored = len(self.versions()), len(list(self.folder.parent.glob(f"*/{VERSIONS}")))
        attempts = self.history.value.attempts[::-1]
        return Listing(self.frozen, list(self.serving()), ours, stored - ours, attempts)

    def record(self, update: Update) -> None:
        if update.heads is not None:
            self._write(update.heads)
        errors = update.serving_error, update.candidate_error
        cause: Literal["gate", "scene"] = "gate" if update.network else "scene"
        self._note(Attempt(datetime.now(UTC), update.outcome, *errors, update.network, cause))

    def roll_back(self) -> None:
        """Drop the newest version."""
        if not (versions := self.versions()):
            others = ", as its heads are for other --weights" * bool(self.listing().other_heads)
            raise BadInput(f"the base head is serving{others}; there is nothing to roll back")
        versions[-1].unlink()
        self._note(Attempt(datetime.now(UTC), "rolled_back", cause="user"))

    def reset(self) -> None:
        """Drop every version, for any base weights."""
        for path in sorted(self.folder.parent.glob(f"*/{VERSIONS}")):
            path.unlink()
        self._note(Attempt(datetime.now(UTC), "rolled_back", cause="reset"))

    def freeze(self, frozen: bool) -> None:
        self.history.change(replace(self.history.value, frozen=frozen))

    def _read(self, path: Path) -> HeadSet | None:
        try:
            with safe_open(path, "numpy") as file:
                facts, names = file.metadata() or {}, [name.split(".")[0] for name in file.keys()]  # noqa: SIM118
                if facts.get("format") not in FORMATS or facts.get("base") != self.base:
                    return None
                return {
                    name: [
                        Packed.of(file.get_tensor(f"{name}.{i}")) for i in range(names.count(name))
                    ]
                    for name in get_args(Network.__value__)
                    if name in names
                }
        except SafetensorError, OSError:
            return None

    def _write(self, heads: HeadSet) -> None:
        number = max((int(path.stem) for path in self.versions()), default=0) + 1
        tensors = {
            f"{name}.{i}": each.array() for name in heads for i, each in enumerate(heads[name])
        }
        facts = {"format": FORMATS[-1], "base": self.base}
        write_whole(self.folder / f"{number:08}.safetensors", save(tensors, facts))
        for old in self.versions()[:-KEPT_HEADS]:
            old.unlink()

    def _note(self, attempt: Attempt) -> None:
        """It has happened, even if that cannot be written down."""
        attempts = [*self.history.value.attempts, attempt][-KEPT_ATTEMPTS:]
        self.history.value = replace(self.history.value, attempts=attempts)
        self.history.try_to_save()
