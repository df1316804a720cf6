"""A thread for each receiver, so that a dead one delays nothing but its own events."""

import logging
import math
import ssl
import threading
import time
from typing import Protocol

from msgspec.structs import replace

from nodes.events.event import Event
from nodes.events.outbox import MAX_EVENTS, Letter, Mailbox
from stream.errors import BadInput

log = logging.getLogger(__name__)

ANSWER_SECONDS = 10
RETRY_SECONDS = (0.25, 0.5, 1, 2, 5)
LATE_SECONDS = 5
ATTEND_SECONDS = 0.2


class Undelivered(Exception):
    """Why, and what to do about it, in words that hold no secret."""


class Receiver(Protocol):
    """Only its courier's thread calls its methods, which may wait."""

    label: str

    def attend(self) -> None:
        """Does what it needs between events."""

    def send(self, event: Event) -> None:
        """Returns once the other end has the event."""

    def hang_up(self) -> None:
        """After a failure. It connects again when it is next used."""

    def close(self) -> None: ...


def explain(error: Exception) -> str:
    """A library's own message may quote a URL, so it is never used."""
    match error:
        case Undelivered() | BadInput():
            return str(error)
        case TimeoutError():
            return "it does not answer; check its network"
        case ssl.SSLCertVerificationError():
            return "its certificate is not trusted; check its name, or set SSL_CERT_FILE"
        case ssl.SSLError():
            return "its TLS failed; check that its port is one for TLS"
        case ConnectionResetError():
            return "it hung up without an answer; check its port, and whether it needs TLS"
        case OSError(strerror=str(cause)):
            return f"{cause.lower()}; check its address"
    return f"{type(error).__name__}; check its address"


class Courier(threading.Thread):
    def __init__(self, receiver: Receiver, mailbox: Mailbox, after: Courier | None) -> None:
        """It starts once the last courier of this mailbox, `after`, has finished."""
        super().__init__(name="courier", daemon=True)
        self.receiver, self.mailbox, self.after = receiver, mailbox, after
        self.stopping = threading.Event()
        self.failures, self.problem = 0, ""
        self.back_at = time.monotonic() if mailbox else -math.inf
        """What was posted before this was missed."""
        self.dropped = mailbox.dropped
        self.start()

    def stop(self) -> None:
        self.stopping.set()
        self.mailbox.wake()

    def run(self) -> None:
        if self.after:
            self.after.join()
            self.after = None
        while not self.stopping.is_set():
            try:
                self._work()
            except Exception as error:
                self._fail(explain(error))
        try:
            self.receiver.close()
        except Exception as error:
            log.warning("%s was not told of the stop: %s", self.receiver.label, explain(error))

    def _work(self) -> None:
        self.receiver.attend()
        letter = self.mailbox.oldest(0 if self.failures else ATTEND_SECONDS)
        if letter and not self.stopping.is_set():
            self.receiver.send(replace(letter.event, late=self._is_late(letter)))
            self.mailbox.remove(letter)
        if self.failures:
            log.info("%s is back", self.receiver.label)
            self.failures, self.problem, self.back_at = 0, "", time.monotonic()
        if (lost := self.mailbox.dropped - self.dropped) and not self.mailbox:
            self.dropped += lost
            log.warning(
                "%s lost %d events, as only %d may wait", self.receiver.label, lost, MAX_EVENTS
            )

    def _is_late(self, letter: Letter) -> bool:
        return self.failures > 0 or letter.posted < max(
            self.back_at, time.monotonic() - LATE_SECONDS
        )

    def _fail(self, problem: str) -> None:
        self.receiver.hang_up()
        if self.mailbox.dropped > self.dropped:
            problem += ". Its outbox is full, and the oldest events are being dropped"
        if problem != self.problem:
            log.warning("%s is down: %s", self.receiver.label, problem)
        self.failures, self.problem = self.failures + 1, problem
        self.stopping.wait(RETRY_SECONDS[min(self.failures, len(RETRY_SECONDS)) - 1])
