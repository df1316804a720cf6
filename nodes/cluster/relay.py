"""An actor as the supervisor sees it. Two threads make the calls, one at a time each way."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import closing, suppress
from typing import Any
from uuid import uuid4

import msgspec
import ray
from msgspec.structs import replace
from ray.exceptions import GetTimeoutError, RayActorError, RayError

from nodes.cluster.batches import WAIT_SECONDS, Report, gather
from nodes.supervisor.machines import QUEUE_MESSAGES, Usage
from stream.bus import Inbox, Outbox
from stream.messages import Message, Processed, Refused

log = logging.getLogger(__name__)

PLACING_SECONDS = 20
CLOCK_READINGS = 100


class Relay:
    def __init__(self, name: str, needs: str, uplink: str, create: Callable[[], Any]) -> None:
        self.name, self.needs, self.host = name, needs, "a machine"
        downlink = f"inproc://{uuid4()}"
        self.orders, self.outbox = Inbox(downlink), Outbox(downlink, queue=QUEUE_MESSAGES)
        self.uplink, self.turn = Outbox(uplink), threading.Lock()
        self.actor: Any = None
        self.ending: str | None = None
        self.killed, self.last_usage = threading.Event(), Usage()
        self.offsets: deque[float] = deque(maxlen=CLOCK_READINGS)
        threading.Thread(target=self._run, args=[create], name=name, daemon=True).start()

    def usage(self) -> Usage:
        return self.last_usage

    def ask_to_stop(self) -> None:
        if self.actor:
            self.actor.stop.remote()

    def kill(self) -> None:
        with self.turn:
            self.killed.set()
        self.outbox.close()

    def _run(self, create: Callable[[], Any]) -> None:
        sender = threading.Thread(target=self._send_orders, daemon=True)
        with closing(self.orders), closing(self.uplink), suppress(CancelledError):
            try:
                self.actor = create()
                sender.start()
                self._await_place()
                self._take_reports()
                self.ending = f"ended on {self.host}"
            except (RayError, msgspec.DecodeError) as error:
                is_unloadable = isinstance(error, RayActorError) and error.actor_init_failed
                if is_unloadable or isinstance(error, msgspec.DecodeError):
                    cure = (
                        "install the supervisor's release of svp-stream[cluster] on every machine"
                    )
                    self._pass_up(Refused(self.name, f"{self.name} cannot be loaded; {cure}"))
            finally:
                self.ending = self.ending or f"was lost on {self.host}"
                self.killed.wait()
                if self.actor:
                    ray.kill(self.actor)
                    sender.join()

    def _await_place(self) -> None:
        host = self.actor.host.remote()
        try:
            self.host = self._await(host, PLACING_SECONDS)
        except GetTimeoutError:
            log.warning(
                "%s waits for a machine with %s free; see `ray status`", self.name, self.needs
            )
            self.host = self._await(host)
        log.info("%s runs on %s", self.name, self.host)

    def _take_reports(self) -> None:
        while True:
            report = msgspec.msgpack.decode(self._await(self.actor.report.remote()), type=Report)
            # The report that was quickest on its way says best how the two clocks differ.
            self.offsets.append(time.monotonic() - report.clock)
            self.last_usage, offset = report.usage, min(self.offsets)
            for message in report.messages:
                self._pass_up(self._translated(message, offset))
            if report.is_last:
                return

    def _translated(self, message: Message, clock_offset: float) -> Message:
        match message:
            case Processed():
                return replace(message, received=message.received + clock_offset)
            case Refused():
                return replace(message, error=f"on {self.host}, {message.error}")
        return message

    def _pass_up(self, message: Message) -> None:
        """It must not wait while it has the turn: the supervisor may want that, to kill it."""
        while True:
            with self.turn:
                if self.killed.is_set() or self.uplink.offer(message):
                    return
            time.sleep(0.005)

    def _send_orders(self) -> None:
        try:
            while not self.killed.is_set():
                if batch := gather(self.orders):
                    self._await(self.actor.tell.remote(msgspec.msgpack.encode(batch)))
        except CancelledError:
            pass
        except RayError:  # Orders are missing, so it is of no more use even if it lives.
            self.ending = f"was lost on {self.host}"

    def _await(self, call: Any, seconds: float = float("inf")) -> Any:
        """Ray may take a minute to notice a dead machine, and a kill must not wait for that."""
        deadline = time.monotonic() + seconds
        while not self.killed.is_set():
            try:
                return ray.get(call, timeout=WAIT_SECONDS)
            except GetTimeoutError:
                if time.monotonic() > deadline:
                    raise
        raise CancelledError
