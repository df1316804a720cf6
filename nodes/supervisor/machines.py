"""Where children run: all that the supervisor knows of this machine's processes, or a cluster's."""

from typing import Literal, NamedTuple, Protocol

from stream.bus import Outbox

type Role = Literal["worker", "adapt"]

QUEUE_MESSAGES = 4096
"""How many may wait in a process's outbox."""


class Usage(NamedTuple):
    cpu_seconds: float = 0
    memory_bytes: int = 0


class Process(Protocol):
    """None of this may keep the supervisor waiting."""

    outbox: Outbox

    @property
    def ending(self) -> str | None:
        """Once it has ended: how, in words that follow its name."""

    def usage(self) -> Usage: ...

    def ask_to_stop(self) -> None: ...

    def kill(self) -> None:
        """It sends nothing after this."""


class Machines(Protocol):
    uplink: str
    """The endpoint that every child's messages arrive at."""
    patience_seconds: float
    """How long a worker may be silent before it is given up."""

    @property
    def shares(self) -> list[int]:
        """The threads of each worker that there is room for. It may change at any time, and
        raises `Failure` once the machines are lost for good."""

    def start(self, role: Role, name: str, threads: int) -> Process: ...
