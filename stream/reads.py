"""Ends a read that PyAV would go on with for ever."""

import threading
import time
from collections.abc import Iterator

from av.container import InputContainer
from av.stream import Discard

from stream.decoder import Decoder, Packet


class Reads:
    """PyAV hides a stream that begins mid-way, as when MPEG-TS turns to another service, yet
    renews its deadline with each of that stream's packets."""

    def __init__(self) -> None:
        self.container: InputContainer | None = None
        """While it is being read. It is not closed while the lock is held."""
        self.lock, self.asked_at = threading.Lock(), 0.0

    def packets(self, decoder: Decoder) -> Iterator[Packet]:
        packets = decoder.packets()
        while (packet := self._next(packets, decoder.container)) is not None:
            yield packet

    def starve(self, after_seconds: float) -> None:
        """From another thread. FFmpeg then gives an overdue read nothing, so its deadline passes."""
        with self.lock:
            if self.container and time.monotonic() - self.asked_at > after_seconds:
                for service in self.container.programs:
                    service.discard = Discard.all

    def _next(self, packets: Iterator[Packet], container: InputContainer) -> Packet | None:
        self.asked_at, self.container = time.monotonic(), container
        try:
            return next(packets, None)
        finally:
            with self.lock:
                self.container = None
