"""Readiness and a watchdog for systemd, by sd_notify(3)."""

import os
import socket
from contextlib import suppress

from nodes.site import Site
from nodes.supervisor.loop import Supervisor
from stream.messages import Message
from stream.results import Result


class Notifier:
    """Tells systemd what /readyz and /healthz say. Outside systemd it does nothing.

    It runs on the supervisor's thread, so the watchdog also bites when that thread hangs.
    """

    def __init__(self, supervisor: Supervisor, site: Site) -> None:
        self.supervisor, self.site = supervisor, site
        address = os.environ.get("NOTIFY_SOCKET", "")
        self.address = f"\0{address[1:]}" if address.startswith("@") else address
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.socket.setblocking(False)
        self.owes_reload = bool(address and site.options.config and site.file.is_live)
        """systemd swallows any reload that is asked for before the service is ready."""

    def observe(self, news: Result | Message) -> None:
        pass

    def tick(self) -> None:
        """Says everything each time, so a lost datagram costs nothing."""
        supervisor, slots = self.supervisor, self.supervisor.cameras.slots.values()
        up = sum(slot.status.up for slot in slots)
        status, is_ready = f"STATUS={up} of {len(slots)} cameras are up", supervisor.is_ready
        if self.site.was_refused:  # `systemctl reload` reports success whatever comes of it.
            status += "; the last reload was refused, and the journal says why"
        lines = ["READY=1", status] if is_ready else ["STATUS=The models are loading"]
        self._send(lines + (["WATCHDOG=1"] if supervisor.is_healthy else []))
        if is_ready and self.owes_reload:
            self.owes_reload = False
            self.site.reload_soon()

    def close(self) -> None:
        self._send(["STOPPING=1"])
        self.socket.close()

    def _send(self, lines: list[str]) -> None:
        if self.address:
            with suppress(OSError):  # systemd is busy, or is restarting itself.
                self.socket.sendto("\n".join(lines).encode(), self.address)
