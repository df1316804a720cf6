"""The HTTP port's socket, which no caller can fill."""

import socket
from collections import Counter
from contextlib import suppress
from typing import Any

from nodes.config.exposure import split_address
from stream.errors import BadInput

MAX_CONNECTIONS = 1000
"""Each takes a file descriptor, and the state and the cameras need theirs."""
SEND_BUFFER_BYTES = 256 << 10
"""The kernel would hold megabytes, and a slow viewer's pictures would grow old in them."""


class Listener(socket.socket):
    """When it is full, the host with the most connections loses its oldest. To refuse the newest
    would let a caller without a token shut out the probes and the operators."""

    def __init__(self, listen: str) -> None:
        super().__init__(fileno=_bind(listen).detach())
        self.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SEND_BUFFER_BYTES)
        self.hosts: dict[socket.socket, str] = {}

    def accept(self) -> tuple[socket.socket, Any]:
        connection, address = super().accept()
        self.hosts = {each: host for each, host in self.hosts.items() if each.fileno() >= 0}
        if len(self.hosts) >= MAX_CONNECTIONS:
            self._make_room()
        self.hosts[connection] = address[0]
        return connection, address

    def _make_room(self) -> None:
        counts = Counter(self.hosts.values())
        oldest = max(self.hosts, key=lambda each: counts[self.hosts[each]])
        del self.hosts[oldest]
        with suppress(OSError):  # Its caller may have gone already.
            oldest.shutdown(socket.SHUT_RDWR)  # The event loop hears of that, and closes it.


def _bind(listen: str) -> socket.socket:
    host, port = split_address(listen)
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0].lower()
        raise BadInput(
            f"cannot listen on {listen}: {cause}; choose another with --listen HOST:PORT"
        ) from error
