"""A child's life as a Ray actor. It lives as it would in a process, between two queues of its own.

Only bytes cross, so that no camera's URL can turn up in what Ray logs of a call.
"""

import logging
import socket
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from pkgutil import resolve_name

import msgspec
import psutil
from msgspec.structs import replace

from engines.errors import Unusable
from engines.weights import SHIPPED, Weights
from nodes.child import Child, live
from nodes.cluster.batches import Report, gather
from nodes.machine import cache_folder
from nodes.supervisor.machines import Role, Usage
from stream.bus import Inbox, Outbox
from stream.messages import Launch, Message

log = logging.getLogger(__name__)

CLASSES = {"worker": "nodes.worker.__main__:Worker", "adapt": "nodes.adapt.__main__:AdaptNet"}
UPLINK, DOWNLINK = "inproc://up", "inproc://down"


@dataclass(frozen=True)
class Terms:
    """What every machine must have in common with the supervisor's."""

    release: str
    digest: str
    weights: Path | None
    """None: those that came with each machine's own package."""
    marker: Path | None
    """A file that the supervisor has put in `--out`."""

    def mark(self) -> None:
        """On the supervisor's machine, in case `--out` has been moved away or cleared."""
        if self.marker:
            with suppress(OSError):
                self.marker.parent.mkdir(parents=True, exist_ok=True)
                self.marker.touch()

    def check(self) -> None:
        if (release := version("svp-stream")) != self.release:
            raise Unusable(
                f"svp-stream is {release}; install {self.release}, as the supervisor has"
            )
        if Weights(folder := self.weights or SHIPPED).digest() != self.digest:
            raise Unusable(f"the weights in {folder} are not the supervisor's; copy those there")
        if self.marker and not self.marker.exists():
            raise Unusable(
                f"{self.marker.parent} is not the supervisor's folder; mount that there, or remove --out"
            )


class Actor:
    def __init__(self, role: Role, launch: bytes, terms: Terms, batch_seconds: float) -> None:
        self.role, self.terms, self.batch_seconds = role, terms, batch_seconds
        self.inbox, self.outbox = Inbox(UPLINK), Outbox(DOWNLINK)
        self.stopping, self.next_report = threading.Event(), 0.0
        own = replace(
            msgspec.msgpack.decode(launch, type=Launch),
            weights=str(terms.weights or SHIPPED),
            cache=str(cache_folder()),
        )
        self.thread = threading.Thread(target=self._live, args=[own], daemon=True)
        self.thread.start()

    def host(self) -> str:
        return socket.gethostname()

    def tell(self, batch: bytes) -> None:
        for message in msgspec.msgpack.decode(batch, type=list[Message]):
            self.outbox.send(message)

    def report(self) -> bytes:
        has_ended = not self.thread.is_alive()
        messages = gather(self.inbox, self.next_report)
        now, process = time.monotonic(), psutil.Process()
        self.next_report = now + self.batch_seconds
        usage = Usage(time.process_time(), process.memory_info().rss)
        return msgspec.msgpack.encode(Report(messages, now, usage, has_ended and not messages))

    def stop(self) -> None:
        self.stopping.set()

    def _live(self, launch: Launch) -> None:
        try:
            live(self._make, launch, Inbox(DOWNLINK), Outbox(UPLINK), self.stopping)
        except Exception:
            log.exception("%s failed", launch.name)  # Nobody reads an actor's standard error.

    def _make(self, launch: Launch, uplink: Outbox) -> Child:
        self.terms.check()
        return resolve_name(CLASSES[self.role])(launch, uplink)
