"""Posting events to a URL, which is a secret.

`http.client` follows no redirect, uses no proxy and logs nothing, so the URL goes to no one else.
"""

import logging
import ssl
import string
from base64 import b64encode
from contextlib import closing
from functools import cache
from http.client import HTTPConnection, HTTPSConnection
from urllib.parse import quote, unquote_to_bytes, urlsplit

from nodes.config.model import Webhook
from nodes.events.courier import ANSWER_SECONDS, Undelivered
from nodes.events.event import Event, to_json

log = logging.getLogger(__name__)

REFUSALS = (400, 409, 413, 422)
"""These speak of the one event, and trying it again would hold up all the others for ever."""

_tls = cache(ssl.create_default_context)


class Hook:
    def __init__(self, name: str, webhook: Webhook) -> None:
        url = urlsplit(webhook.url.get_secret_value())
        self.is_secure = url.scheme == "https"
        login, _, self.address = url.netloc.rpartition("@")
        self.label = f"webhook {name} ({url.scheme}://{self.address})"
        target = (url.path or "/") + (f"?{url.query}" if url.query else "")
        self.target = quote(target, safe=string.punctuation)
        self.headers = {"Content-Type": "application/json", "User-Agent": "svp-stream"}
        if login:
            pair = unquote_to_bytes(login if ":" in login else f"{login}:")
            self.headers["Authorization"] = f"Basic {b64encode(pair).decode()}"

    def send(self, event: Event) -> None:
        connection = (
            HTTPSConnection(self.address, timeout=ANSWER_SECONDS, context=_tls())
            if self.is_secure
            else HTTPConnection(self.address, timeout=ANSWER_SECONDS)
        )
        with closing(connection):
            headers = self.headers | {"Idempotency-Key": event.id}
            connection.request("POST", self.target, to_json(event), headers)
            with connection.getresponse() as response:
                status = response.status
        if status in REFUSALS:
            log.warning("%s refused an event with status %d; it is dropped", self.label, status)
        elif 300 <= status < 400:
            raise Undelivered("it redirects, which is never followed; give the final URL")
        elif not 200 <= status < 300:
            raise Undelivered(f"it answered with status {status}; check the URL and its own log")

    def attend(self) -> None:
        pass

    def hang_up(self) -> None:
        pass

    def close(self) -> None:
        pass
