"""The HTTP server, on a thread of its own."""

import asyncio
import logging
import ssl
import threading

from aiohttp import web

from nodes.config.model import Config, Tls
from nodes.events.hub import Events
from nodes.site import Site
from nodes.supervisor.loop import Supervisor
from nodes.web.app import application
from nodes.web.listener import Listener
from stream.errors import BadInput

log = logging.getLogger(__name__)

# What aiohttp says of a malformed request quotes it, token and all.
_unheard = logging.Logger("unheard", logging.CRITICAL)


class Server:
    """It takes the port before anything slow happens, so that a taken one is refused at once."""

    def __init__(self, listen: str, tls: Tls | None) -> None:
        self.tls = self.renewed_tls = _tls_context(tls) if tls else None
        self.tls_files = tls
        self.listener = Listener(listen)
        host, port = listen.rpartition(":")[0], self.listener.getsockname()[1]
        self.url = f"{'https' if tls else 'http'}://{host}:{port}"
        self.runner: web.AppRunner | None = None

    def start(self, site: Site, supervisor: Supervisor, events: Events | None) -> None:
        app = application(site, supervisor, events)
        if self.tls:
            self.tls.sni_callback = self._use_renewed
            site.on_reload = self._renew
        self.loop = asyncio.new_event_loop()
        self.runner = web.AppRunner(
            app, access_log=None, logger=_unheard, shutdown_timeout=0.1, keepalive_timeout=75
        )
        self.loop.run_until_complete(self.runner.setup())
        port = web.SockSite(self.runner, self.listener, ssl_context=self.tls)
        self.loop.run_until_complete(port.start())
        threading.Thread(target=self.loop.run_forever, name="http", daemon=True).start()
        log.info("The console is at %s", self.url)

    def close(self) -> None:
        if self.runner:
            asyncio.run_coroutine_threadsafe(self.runner.cleanup(), self.loop).result()
            self.loop.call_soon_threadsafe(self.loop.stop)
        self.listener.close()

    def _renew(self, file: Config) -> None:
        """New connections get the certificate that is in the same files now."""
        if file.access.tls and file.access.tls == self.tls_files:
            self.renewed_tls = _tls_context(file.access.tls)

    def _use_renewed(self, connection: ssl.SSLSocket | ssl.SSLObject, *_: object) -> None:
        """OpenSSL calls it in each handshake, also one without a name. Loading into the first
        context instead would keep its certificate beside one with another kind of key."""
        if self.renewed_tls:
            connection.context = self.renewed_tls


def _tls_context(tls: Tls) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(tls.certificate, tls.key, password="")  # Never prompt for one.
    except OSError as error:
        reason = error.reason if isinstance(error, ssl.SSLError) else error.strerror
        cause = (reason or "one is not PEM, or is encrypted").replace("_", " ").lower()
        raise BadInput(
            f"cannot use {tls.certificate} and {tls.key} for TLS: {cause}; "
            "they must be readable PEM files that belong together, the key without a passphrase"
        ) from error
    return context
