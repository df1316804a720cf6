"""The life of a child process: it reads its orders, works, and ends when its input closes.

Standard input closes when the supervisor asks for a stop, and also when it dies.
"""

import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from typing import NoReturn, Protocol

from setproctitle import setproctitle

from engines.errors import Unusable
from nodes.logs import log_to
from stream.bus import Inbox, Outbox
from stream.messages import Launch, Logged, Message, Refused, decode

BEAT_SECONDS = 0.25
STOP_SECONDS = 3.0


class Child(Protocol):
    def handle(self, message: Message) -> None: ...

    def beat(self) -> None:
        """Tell the supervisor how things stand."""

    def stop(self) -> None: ...


class Forwarder(logging.Handler):
    """The supervisor prints for everyone, so that lines do not tear its status display."""

    def __init__(self, uplink: Outbox) -> None:
        super().__init__()
        self.uplink = uplink

    def emit(self, record: logging.LogRecord) -> None:
        self.uplink.offer(Logged(record.levelno, self.format(record)))


def _await_stop(stopping: threading.Event) -> None:
    os.read(sys.stdin.fileno(), 1)
    stopping.set()
    time.sleep(STOP_SECONDS)
    os.killpg(0, signal.SIGKILL)


def serve(make: Callable[[Launch, Outbox], Child]) -> NoReturn:
    launch = decode(bytes.fromhex(sys.stdin.readline()))
    assert isinstance(launch, Launch)
    setproctitle(f"svp {launch.name}")
    inbox, uplink, stopping = Inbox(launch.downlink), Outbox(launch.uplink), threading.Event()
    threading.Thread(target=_await_stop, args=[stopping], daemon=True).start()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    live(make, launch, inbox, uplink, stopping)
    uplink.close(linger_seconds=1)
    inbox.close()
    uplink.socket.context.term()
    # A thread may still be inside FFmpeg, waiting for a silent camera.
    os._exit(0)


def live(
    make: Callable[[Launch, Outbox], Child],
    launch: Launch,
    inbox: Inbox,
    uplink: Outbox,
    stopping: threading.Event,
) -> None:
    """All that is the same in a process of ours and in a cluster's actor."""
    log_to(Forwarder(uplink))
    try:
        child = make(launch, uplink)
    except (Unusable, OSError) as error:
        uplink.send(Refused(launch.name, str(error)))
        stopping.wait()
        return
    beat_due = 0.0
    while not stopping.is_set():
        if time.monotonic() >= beat_due:
            child.beat()
            beat_due = time.monotonic() + BEAT_SECONDS
        if message := inbox.receive(0.05):
            child.handle(message)
    child.stop()
