"""A child as the supervisor sees it, wherever it runs: starting, ready, stuck or lost."""

import time
from dataclasses import dataclass, field

from nodes.supervisor.machines import Process, Usage
from stream.errors import BadInput, Failure
from stream.messages import Heartbeat, Message

SILENT_SECONDS, BUSY_SECONDS = 5, 30
"""A child is stuck once it has sent no heartbeat, or finished no frame, for this long."""
PATIENCE_SECONDS, BUSY_PATIENCE_SECONDS = 15, 40
"""And it is given up after this long."""
RESTART_SECONDS, RETRY_SECONDS = 2, 60
"""How soon after its own start a child is replaced: one that was lost, and one with a fault."""


@dataclass(eq=False)
class Child:
    name: str
    threads: int
    process: Process
    patience_seconds: float
    started_at: float = field(default_factory=time.monotonic)
    heard_at: float = 0
    ready_at: float = 0
    spent_seconds: float = 0
    heartbeat: Heartbeat | None = None
    fault: BadInput | Failure | None = None
    """Why it could not start. It keeps its place for a while, since another would do no better."""
    is_new: bool = True
    """A worker that has yet to get its share of the cameras."""

    def tell(self, message: Message) -> bool:
        """Never waits: false if its queue was full, or it has been killed."""
        return self.process.outbox.offer(message)

    def hear(self, heartbeat: Heartbeat) -> None:
        self.heartbeat, self.heard_at = heartbeat, time.monotonic()
        self.ready_at = self.ready_at or self.heard_at

    def usage(self) -> Usage:
        """One that has ended keeps the CPU time that it was last seen with."""
        cpu_seconds, memory_bytes = self.process.usage()
        self.spent_seconds = max(self.spent_seconds, cpu_seconds)
        return Usage(self.spent_seconds, memory_bytes)

    @property
    def is_ready(self) -> bool:
        return self.heartbeat is not None and self.fault is None

    @property
    def is_stuck(self) -> bool:
        return self._is_beyond(SILENT_SECONDS, BUSY_SECONDS)

    @property
    def is_working(self) -> bool:
        return self.is_ready and not self.is_stuck and not self.process.ending

    def loss(self) -> str | None:
        """What became of it, once it is time to give it up."""
        if time.monotonic() - self.started_at < (RETRY_SECONDS if self.fault else RESTART_SECONDS):
            return None
        if self.fault:
            return f"{self.name} could not start"
        if ending := self.process.ending:
            return f"{self.name} {ending}"
        is_lost = self._is_beyond(self.patience_seconds, BUSY_PATIENCE_SECONDS)
        return f"{self.name} stopped answering" if is_lost else None

    def _is_beyond(self, silent_seconds: float, busy_seconds: float) -> bool:
        """Loading and compiling may take as long as they need."""
        return self.heartbeat is not None and (
            time.monotonic() - self.heard_at > silent_seconds
            or self.heartbeat.busy_seconds > busy_seconds
        )
