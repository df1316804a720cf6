"""`svp search`: sightings on standard output, and notes on standard error."""

import os
import pwd
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

from pydantic import ValidationError

from engines.colours import COLOURS
from nodes.config.file import explain, nearest
from nodes.machine import default_state_folder
from nodes.sightings import formats
from nodes.sightings.query import MAX_LIMIT, Query
from nodes.sightings.store import Store
from stream.errors import BadInput

SHEET_FORMATS = {".jpg": "JPEG", ".jpeg": "JPEG", ".png": "PNG"}


def search(
    state: Path | None,
    options: Mapping[str, Any],
    *,
    json: bool,
    csv: bool,
    sheet: Path | None,
    overwrite: bool,
) -> None:
    if json and csv:
        raise BadInput("--json and --csv both go to standard output; choose one")
    if sheet and sheet.suffix.lower() not in SHEET_FORMATS:
        raise BadInput(f"cannot make a picture named {sheet}; end it with .jpg or .png")
    defaults = {"limit": MAX_LIMIT} if (json or csv) and not sheet else {}
    store = open_store(state)
    answer = store.search(read_query(options, **defaults), who())
    if sheet:
        picture = formats.contact_sheet(answer.sightings, store.thumbnail)
        with private_file(sheet, overwrite=overwrite) as file:
            picture.save(file, SHEET_FORMATS[sheet.suffix.lower()], quality=90)
    if json or csv:
        sys.stdout.buffer.write((formats.csv_file if csv else formats.json_lines)(answer.sightings))
    elif answer.sightings:
        sys.stdout.write(formats.table(answer.sightings))
    sys.stdout.flush()
    print(*answer.notes, sep="\n", file=sys.stderr)


def open_store(state: Path | None) -> Store:
    return Store(state or default_state_folder())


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
            raise BadInput("--since is later than --until; swap them")
    raise BadInput(f"--{fault}")


@contextmanager
def private_file(path: Path, *, overwrite: bool) -> Iterator[IO[bytes]]:
    """It appears only when it is whole, and only its owner can read it."""
    if path.exists() and not (overwrite and path.is_file()):
        raise BadInput(f"{path} exists; choose another name, or add --overwrite")
    try:
        with TemporaryDirectory(prefix=".svp-", dir=path.parent) as folder:
            partial = Path(folder, "partial")
            partial.touch(0o600)
            with partial.open("wb") as file:
                yield file
            partial.replace(path)
    except OSError as error:
        raise BadInput(
            f"cannot write {path}: {str(error.strerror).lower()}; choose another place"
        ) from error
