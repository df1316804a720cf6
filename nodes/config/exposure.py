"""Nothing is served beyond this machine without a lock on it."""

import socket
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

from nodes.config.model import Access
from nodes.config.options import TOKEN_VARIABLE
from stream.errors import BadInput


def _split(address: str) -> tuple[str, int] | None:
    host, _, port = address.rpartition(":")
    is_valid = host and "/" not in host and port.isdecimal() and int(port) < 65536
    return (host.strip("[]"), int(port)) if is_valid else None


def split_address(listen: str) -> tuple[str, int]:
    if not (address := _split(listen)):
        raise BadInput(f"cannot listen on {listen}: write it as HOST:PORT, such as 127.0.0.1:9780")
    return address


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def check_listen(listen: str | None, access: Access) -> None:
    if listen and not is_loopback(split_address(listen)[0]) and not access.tokens:
        raise BadInput(
            f"other machines could reach {listen}, so it needs a token; "
            f"set {TOKEN_VARIABLE}, or access.admin_tokens in the configuration"
        )


def check_publish(publish: str | None, access: Access) -> None:
    if not publish:
        return
    if publish.startswith("ipc://"):
        _check_vacant(publish)
        return
    # CURVE does not cover ZeroMQ's other transports. And it would take port 70000 for 4464.
    if not publish.startswith("tcp://") or not (address := _split(publish.removeprefix("tcp://"))):
        raise BadInput(f"cannot publish on {publish}: write it as tcp://HOST:PORT or ipc://PATH")
    if not is_loopback(address[0]) and not access.curve:
        raise BadInput(
            f"other machines could reach {publish}, so it needs CURVE keys; "
            "set access.curve in the configuration, or publish on tcp://127.0.0.1:PORT"
        )


def _check_vacant(publish: str) -> None:
    """ZeroMQ deletes whatever is at the path, a file or another service's socket."""
    path = Path(publish.removeprefix("ipc://"))
    # After an error, binding will say what is wrong.
    with suppress(OSError), socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(1)
        if path.exists() and (not path.is_socket() or probe.connect_ex(str(path)) == 0):
            raise BadInput(f"cannot publish on {publish}: that path is in use; choose another")
