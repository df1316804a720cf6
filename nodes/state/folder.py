"""The state folder itself: its lock, and writes that a crash cannot tear."""

import errno
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from io import FileIO
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from engines.drafts import drafting
from nodes.logs import failed_writes
from stream.errors import BadInput, cause_of

FORMAT = 1


def check_owner(folder: Path) -> None:
    """What root wrote there, the service's own user could no longer open."""
    lock = folder / "lock"
    if os.geteuid() == 0 and lock.exists() and (owner := lock.stat().st_uid):
        raise BadInput(f"{folder} is another user's; run as that one, with sudo -u '#{owner}'")


@contextmanager
def locked(folder: Path, cure: str = "stop it, or choose another --state") -> Iterator[Path]:
    """Create the folder if need be, and keep a second run out of it."""
    check_owner(folder)
    lock = FileLock(folder / "lock", blocking=False, mode=0o600)
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        lock.acquire()
        with tempfile.TemporaryFile(buffering=0, dir=folder) as trial:
            trial.write(b"room")
    except Timeout as error:
        raise BadInput(f"another svp run is using {folder}; {cure}") from error
    except OSError as error:
        lock.release()
        mend = "make room" if error.errno == errno.ENOSPC else "choose another --state"
        raise BadInput(f"cannot keep state in {folder}: {cause_of(error)}; {mend}") from error
    try:
        yield folder
    finally:
        lock.release()


def write_whole(path: Path, data: bytes, mode: int = 0o600) -> None:
    """After a crash at any moment, the file holds either all of `data` or what it held before."""
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with drafting(path) as draft, open(draft, "wb", opener=partial(os.open, mode=mode)) as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    _sync(path.parent)


def append_whole(file: FileIO, line: bytes) -> None:
    """A full disk must not leave half a line, which would spoil the next one too."""
    if (written := file.write(line)) < len(line):
        file.truncate(file.tell() - written)
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def _sync(folder: Path) -> None:
    """Else a power cut may undo the renaming."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # Some network file systems cannot.
            os.fsync(descriptor)
    finally:
        os.close(descriptor)


class _Versioned(msgspec.Struct):
    format: int
    value: msgspec.Raw


class Stored[T]:
    """A small typed value in a JSON file that carries its format's version."""

    def __init__(self, path: Path, kind: type[T], default: T) -> None:
        self.path, self.value = path, default
        if path.exists():
            try:
                stored = msgspec.json.decode(path.read_bytes(), type=_Versioned)
                if stored.format != FORMAT:
                    raise BadInput(
                        f"{path} has format {stored.format}; use the newer svp that wrote it"
                    )
                self.value = msgspec.json.decode(stored.value, type=kind)
            except PermissionError as error:
                raise BadInput(f"cannot read {path}: permission denied; check its owner") from error
            except (msgspec.DecodeError, OSError) as error:
                raise BadInput(f"cannot read {path}: {error}; restore it, or remove it") from error

    def save(self) -> None:
        self._write(self.value)

    def change(self, value: T) -> None:
        """If it cannot be saved, the old value stays."""
        if value != self.value:
            self._write(value)
            self.value = value

    def try_to_save(self) -> bool:
        """For what must go on when the disk is full. A failure is logged."""
        try:
            self.save()
        except OSError as error:
            failed_writes.error("cannot write %s: %s", self.path, cause_of(error))
            return False
        return True

    def _write(self, value: T) -> None:
        write_whole(self.path, msgspec.json.encode({"format": FORMAT, "value": value}))
