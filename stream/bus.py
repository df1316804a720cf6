"""ZeroMQ: the private links between our processes, and the public feed."""

import logging
import os
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import zmq

from stream.clock import RateLimit
from stream.errors import BadInput, Failure
from stream.messages import Message, decode, encode
from stream.names import escaped

log = logging.getLogger(__name__)

QUEUE_MESSAGES = 256


def _socket(kind: int, *, queue: int = QUEUE_MESSAGES) -> zmq.Socket[bytes]:
    socket: zmq.Socket[bytes] = zmq.Context.instance().socket(kind)
    socket.linger, socket.hwm = 0, queue
    return socket


class Inbox:
    def __init__(self, endpoint: str) -> None:
        self.socket, self.endpoint = _socket(zmq.PULL), endpoint
        self.socket.bind(endpoint)

    def mend(self) -> None:
        """Make its file and folder again, if a cleaner of old temporary files has deleted them."""
        scheme, _, name = self.endpoint.partition("://")
        if scheme != "ipc":
            return
        (path := Path(name)).parent.mkdir(0o700, parents=True, exist_ok=True)
        if path.parent.lstat().st_uid != os.geteuid():
            raise Failure(f"{path.parent} was deleted and is now another user's; start svp again")
        try:
            if not path.exists():
                self.socket.bind(self.endpoint)
        except zmq.ZMQError as error:
            raise OSError(error.errno, zmq.strerror(error.errno or 0), name) from error

    def receive(self, timeout_seconds: float) -> Message | None:
        self.socket.setsockopt(zmq.RCVTIMEO, round(timeout_seconds * 1000))
        try:
            return decode(self.socket.recv())
        except zmq.Again:
            return None

    def close(self) -> None:
        self.socket.close()


class Outbox:
    """Any thread may send. Messages wait in order until the inbox at the other end exists."""

    def __init__(self, endpoint: str, *, queue: int = QUEUE_MESSAGES) -> None:
        self.socket = _socket(zmq.PUSH, queue=queue)
        self.socket.connect(endpoint)
        self.turn = threading.Lock()

    def send(self, message: Message) -> None:
        """Waits while the queue is full."""
        packed = encode(message)
        with self.turn:
            self.socket.send(packed)

    def offer(self, message: Message) -> bool:
        """It waits only behind a `send`. False if the queue was full, or has been closed."""
        try:
            with self.turn:
                if self.socket.closed:
                    return False
                self.socket.send(encode(message), zmq.NOBLOCK)
        except zmq.Again:
            return False
        return True

    def close(self, linger_seconds: float = 0) -> None:
        with self.turn:
            self.socket.close(round(linger_seconds * 1000))


@dataclass(frozen=True)
class CurveKeys:
    secret: str = field(repr=False)
    clients: list[str]
    warnings: RateLimit = field(default_factory=lambda: RateLimit(1 / 60))
    """Anyone who has the feed's public key can be refused at will, and must not fill the log."""

    def callback(self, _domain: str, client: bytes) -> bool:
        """What the ZAP authenticator asks. Without one, CURVE would admit any client."""
        is_listed = (key := client.decode()) in self.clients
        if not is_listed and self.warnings.admits(time.monotonic()):
            log.warning(
                "The feed refused a subscriber; its key %r is not in access.curve.clients", key
            )
        return is_listed


class Feed:
    """The public PUB socket. A subscriber that falls behind loses messages and slows nobody."""

    def __init__(self, endpoint: str, keys: CurveKeys | None = None) -> None:
        with ExitStack() as stack:
            # A context has one authenticator, and its end is what waits for the last messages.
            context = zmq.Context()
            stack.callback(context.term)
            self.socket = stack.enter_context(context.socket(zmq.PUB))
            self.socket.linger, self.socket.hwm, self.socket.ipv6 = 300, 1000, "[" in endpoint
            self.socket.maxmsgsize = 4096  # Subscribers send only topics.
            try:
                if keys:
                    stack.callback(self._guard(keys))
                self.socket.bind(endpoint)
            except zmq.ZMQError as error:
                cause = zmq.strerror(error.errno or 0).lower()
                raise BadInput(
                    f"cannot publish on {endpoint}: {cause}; choose another with --publish tcp://127.0.0.1:PORT"
                ) from error
            self.resources = stack.pop_all()

    def _guard(self, keys: CurveKeys) -> Callable[[], None]:
        from zmq.auth.thread import ThreadAuthenticator

        self.socket.curve_secretkey, self.socket.curve_server = keys.secret.encode(), True
        authenticator = ThreadAuthenticator(self.socket.context)
        authenticator.configure_curve_callback(credentials_provider=keys)
        authenticator.start()

        def close() -> None:
            self.socket.close()  # First, so that it is never open without its authenticator.
            authenticator.stop()

        return close

    def publish(self, kind: Literal["results", "events"], camera: str, payload: bytes) -> None:
        self.socket.send_multipart([f"{kind}/{escaped(camera)}/".encode(), payload])

    def tend(self) -> None:
        """ZeroMQ frees a subscriber that has left only when the socket is next used."""
        self.socket.get(zmq.EVENTS)

    def close(self) -> None:
        self.resources.close()
