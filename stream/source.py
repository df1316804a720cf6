"""Where frames come from, and how to say so without giving away a password."""

import re
from pathlib import Path
from typing import Literal
from urllib.parse import quote, unquote

from msgspec import Struct

from stream.errors import BadInput

_SCHEME = re.compile(r"([a-z][a-z0-9+.-]*)://(.*)", re.IGNORECASE | re.DOTALL)
_ADDRESS = re.compile(
    r"(?P<host>[\w.-]+|\[[0-9a-fA-F:.]+\])(?::(?P<port>\d{1,5}))?(?P<path>[/?].*)?"
)
_WEBCAM = re.compile(r"\d+|/dev/video\d+|/dev/v4l/.+")
_EXAMPLE = "write it as rtsp://USER:PASSWORD@HOST:PORT/PATH"


class Source(Struct, frozen=True):
    kind: Literal["file", "loop", "rtsp", "http", "webcam"]
    """A loop is a file that plays for ever at its own pace, as a camera would."""
    location: str
    """What FFmpeg opens. It may hold secrets, so it is never shown."""
    label: str
    """What is shown: a file's path, or a URL's scheme, host and port."""
    check_certificate: bool = True

    def __repr__(self) -> str:
        return self.label

    @property
    def is_live(self) -> bool:
        return self.kind != "file"

    @property
    def needs_trust(self) -> bool:
        return self.check_certificate and self.location.startswith(("rtsps://", "https://"))


def may_be_secret(text: str) -> bool:
    """Whether it has what could be a login or a query."""
    return bool(re.search(r":.*@|\?.*=", text, re.DOTALL))


def is_on_disk(text: str) -> bool:
    return bool(text) and Path(text).exists()


def parse_source(text: str, user: str | None = None, password: str | None = None) -> Source:
    """A URL, a webcam or a file. A user and password given apart replace the URL's own."""
    if url := _SCHEME.fullmatch(text.strip()):
        return _parse_url(url[1].lower(), url[2], user, password)
    if _WEBCAM.fullmatch(text) and not (text.isdigit() and is_on_disk(text)):
        return Source("webcam", text, f"webcam {text}")
    is_like_url = may_be_secret(text) or re.match(r"(?i)\W*(rtsp|http)s?[:;/]", text)
    if is_like_url and not is_on_disk(text):
        raise BadInput(f"a source looks like a URL but does not start with SCHEME://; {_EXAMPLE}")
    if "\0" in text:
        raise BadInput("a source holds a null character; type it again")
    return Source("file", text, text)


def _parse_url(scheme: str, rest: str, user: str | None, password: str | None) -> Source:
    if scheme not in ("rtsp", "rtsps", "http", "https"):
        raise BadInput(
            f"{scheme}:// is not a kind of source; use rtsp, rtsps, http, https or a file's path"
        )
    login, address = _split_login(rest)
    if address is None or not 0 < int(address["port"] or 1) < 65536:
        raise BadInput(f"the {scheme}:// URL has no valid host and port; {_EXAMPLE}")
    its_user, _, its_password = map(unquote, login.partition(":"))
    user, password = user or its_user, password or its_password
    login = f"{quote(user, safe='')}:{quote(password, safe='')}@" if user or password else ""
    host = address["host"] + (f":{address['port']}" if address["port"] else "")
    return Source(
        "rtsp" if scheme.startswith("rtsp") else "http",
        f"{scheme}://{login}{host}{(address['path'] or '').replace(' ', '%20')}",
        f"{scheme}://{host}",
    )


def _split_login(rest: str) -> tuple[str, re.Match[str] | None]:
    """Find the @ that ends the login, though a typed password or a path may hold others.

    It is the first one followed by an IP address, or else by a dotted name, or else the last.
    One in a query's value is never it, or whatever follows would be sent the password.
    """
    splits = []
    for start in (0, *(found.end() for found in re.finditer("@", rest))):
        splits.append((rest[: max(start - 1, 0)], address := _ADDRESS.fullmatch(rest, start)))
        if address and re.match(r"/[^@]*\?[^@]*=", address["path"] or ""):
            break
    likely = (
        (login, address)
        for host in (r"\d+(\.\d+){3}|\[.*|localhost", r".*\..*")
        for login, address in splits
        if address and re.fullmatch(host, address["host"])
    )
    return next(likely, splits[-1])


def split_name(argument: str) -> tuple[str | None, str]:
    """`NAME=SOURCE`, where the = counts only before any / or :."""
    named = re.fullmatch(r"([^/:=]+)=(.*)", argument, re.DOTALL)
    return (named[1], named[2]) if named else (None, argument)
