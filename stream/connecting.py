"""Opening a camera, saying why it failed, and when to try it again."""

import errno
import random
import re
import ssl
import sys
import time
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from urllib.parse import quote, unquote

import av
from av.container import InputContainer

from stream.decoder import DEMUXING, NoVideo, gpu_decoder
from stream.errors import Failure
from stream.recording import open_file
from stream.source import Source


@dataclass(frozen=True, kw_only=True)
class Patience:
    """In seconds."""

    open: float = 8
    read: float = 8
    picture: float = 30
    """While data comes and gives none. Key frames may be 10 s apart."""
    key_frame: float = 3
    """The same, after a key frame that gave none on a connection that used to: the codec changed."""
    lag: float = 2


PATIENCE = Patience()
RETRY_SECONDS = (0.5, 1, 2, 4)
"""From the start of one attempt to that of the next."""
REFUSED_RETRY_SECONDS = 60
"""Cameras lock an account after a few wrong passwords."""
MAX_RTSP_LOGIN_BYTES = 127
"""FFmpeg cuts a longer one short, before it undoes the percent-encoding."""
STRAY_BYTES = 32
"""No picture is so small, but a server may end one with a line break."""
NO_STREAM = "it gave no stream; check the URL's scheme, host, port and path"
SNAPSHOT = "it gives one still picture; use the URL of the camera's video stream"
NOT_TRUSTED = (
    "it gave no stream, or its certificate is not trusted; check the URL, "
    "or set check_certificate to false for a camera that signs its own"
)

_PROTOCOLS = {"rtsp": "rtsp,rtsps,rtp,srtp,tcp,tls", "http": "http,https,tcp,tls,crypto"}
_WEBCAMS = {"linux": "v4l2", "darwin": "avfoundation"}
_REFUSED = (av.error.HTTPUnauthorizedError, av.error.HTTPForbiddenError)
_CAUSES: list[tuple[type[Exception] | tuple[type[Exception], ...], str]] = [
    (_REFUSED, "it refused the user or password; check both"),
    (
        av.error.HTTPNotFoundError,
        "it has no stream at that path; check the path, or the relay's camera",
    ),
    (ConnectionRefusedError, "it refused the connection; check the port"),
    ((av.error.ExitError, TimeoutError), "it stopped answering; check its network"),
    (FileNotFoundError, "there is no such device; check that it is plugged in"),
    (EOFError, "the stream ended"),
]
_CAUSES_BY_NUMBER = {
    errno.EIO: "the stream ended",
    errno.EPROTONOSUPPORT: "it refuses RTSP over TCP; turn that on, or use a relay",
}


def connect(
    source: Source, gpu: int | None = None, patience: Patience = PATIENCE
) -> AbstractContextManager[InputContainer]:
    if source.kind == "loop":
        return open_file(Path(source.location), gpu)
    if source.kind == "webcam":
        numbered = source.location.isdigit() and sys.platform == "linux"
        return av.open("/dev/video" * numbered + source.location, "r", _WEBCAMS.get(sys.platform))
    options = {"protocol_whitelist": _PROTOCOLS[source.kind], "analyzeduration": "500000"}
    options |= DEMUXING | _tls_options(source)
    if source.kind == "rtsp":
        options |= {"rtsp_transport": "tcp", "allowed_media_types": "video", "fpsprobesize": "0"}
    deadline, timeout = time.monotonic() + patience.open, (patience.open, patience.read)
    try:
        container = av.open(
            _shortened(source.location),
            "r",
            container_options=options,
            timeout=timeout,
            hwaccel=gpu_decoder(gpu),
        )
    except av.FFmpegError as error:
        # These two stand for an unknown name, a failed handshake, a web page and much else.
        if not isinstance(error, av.InvalidDataError) and error.errno != errno.EIO:
            raise
        if time.monotonic() >= deadline:
            raise TimeoutError from error
        raise Failure(NOT_TRUSTED if source.needs_trust else NO_STREAM) from error
    if container.format.name.endswith(("image2", "_pipe")) and not _goes_on(container):
        container.close()
        raise Failure(SNAPSHOT)
    return container


def _goes_on(container: InputContainer) -> bool:
    """Only a second picture tells bare Motion JPEG from a snapshot. Both are used up."""
    try:
        return any(packet.size > STRAY_BYTES for packet in islice(container.demux(), 1, 2))
    except av.FFmpegError, OSError:
        return False


def _shortened(url: str) -> str:
    """With only those of an RTSP login's characters encoded that would be misread."""
    if not (parts := re.fullmatch(r"(rtsps?://)([^/?@]*)(@.*)", url, re.DOTALL)):
        return url
    login = re.sub(r"[%/?#@\0- ]", lambda found: quote(found[0], safe=""), unquote(parts[2]))
    if len(login.encode()) > MAX_RTSP_LOGIN_BYTES:
        raise Failure("its user and password are too long for RTSP; give it shorter ones")
    return parts[1] + login + parts[3]


def _tls_options(source: Source) -> dict[str, str]:
    """FFmpeg checks nothing unless asked to, and knows neither SSL_CERT_FILE nor every system's list."""
    authorities = ssl.get_default_verify_paths().cafile
    listed = {"ca_file": authorities} if authorities else {}
    return {"tls_verify": str(int(source.check_certificate))} | listed


def explain(error: Exception) -> str:
    """Why a source failed. FFmpeg's own message holds the URL, so it is never used."""
    for kinds, cause in _CAUSES:
        if isinstance(error, kinds):
            return cause
    if isinstance(error, Failure):
        return str(error)
    if isinstance(error, NoVideo):
        return f"{error}; check the path"
    if known := _CAUSES_BY_NUMBER.get(getattr(error, "errno", 0)):
        return known
    return str(getattr(error, "strerror", None) or type(error).__name__).lower()


def retry_seconds(error: Exception, failures: int, spent_seconds: float) -> float:
    step = RETRY_SECONDS[min(failures, len(RETRY_SECONDS) - 1)]
    delay = REFUSED_RETRY_SECONDS if isinstance(error, _REFUSED) else step
    return max(delay - spent_seconds, RETRY_SECONDS[0]) * random.uniform(0.8, 1.2)
