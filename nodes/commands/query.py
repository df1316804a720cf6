"""What a command asks of the sightings, of which store, and as whom."""

import os
import pwd
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from engines.colours import COLOURS
from nodes.config.checks import explain, nearest
from nodes.machine import default_state_folder
from nodes.sightings.query import Query
from nodes.sightings.store import Store
from nodes.state.folder import check_owner
from stream.errors import BadInput


def open_store(state: Path | None) -> Store:
    check_owner(state := state or default_state_folder())
    return Store(state)


def who() -> str:
    """By the process's owner, and not by `$USER`, which anyone can set. In a container, no name."""
    try:
        user = pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        user = f"uid {os.getuid()}"
    sudoer = os.environ.get("SUDO_USER")
    return f"{user} at the command line" + (f", by sudo from {sudoer}" if sudoer else "")


def read_query(options: Mapping[str, Any], **defaults: Any) -> Query:
    given = {name: options[name] for name in Query.model_fields if options.get(name) is not None}
    try:
        return Query.model_validate(defaults | given)
    except ValidationError as error:
        fault = explain(error, Query)
    match fault.key:
        case ["upper" | "lower" as name]:
            cure = nearest(given[name].lower(), list(COLOURS))
            raise BadInput(f"--{name}: {given[name]!r} is not one of the colours; {cure}")
        case []:
            raise BadInput("--since is later than --until; swap them, or give each its date")
    raise BadInput(f"--{fault}")


def print_bytes(pieces: Iterable[bytes]) -> None:
    """Under PYTHONUNBUFFERED, `sys.stdout.buffer` would drop what a full disk does not take."""
    with open(sys.stdout.fileno(), "wb", closefd=False) as output:
        output.writelines(pieces)
