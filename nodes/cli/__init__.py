"""The `svp` command line. A command imports its work when it is called, so that help is quick."""

import errno
import logging
import os
import sys
from pathlib import Path
from typing import Annotated, Literal, NoReturn

import typer
from setproctitle import setproctitle
from typer import Option

from engines.errors import Unusable
from nodes.cli import doctor, experiments, heads, labelled, recorded, sightings, video
from nodes.cli.stopping import enforce_stops
from nodes.logs import Lines, log_to
from nodes.machine import ONE_THREAD
from stream.errors import BadInput, Failure, cause_of
from stream.source import is_on_disk, may_be_secret

log = logging.getLogger(__name__)

INTERRUPTED = 130
"""What typer makes of a `KeyboardInterrupt`."""

app = typer.Typer(
    description="Finds and tracks people in video, and labels 13 body and clothing parts of each.",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.add_typer(video.app)
app.add_typer(recorded.app)
app.add_typer(sightings.app)
app.add_typer(doctor.app)
app.add_typer(heads.app, name="heads")
app.add_typer(labelled.app)
app.add_typer(experiments.app, name="experiment")


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"svp-stream {version('svp-stream')}")
        raise typer.Exit


@app.callback()
def options(
    _: Annotated[
        bool,
        Option("--version", callback=_show_version, is_eager=True, description="Show the version."),
    ] = False,
    log_format: Annotated[
        Literal["text", "json"],
        Option(envvar="SVP_LOG_FORMAT", description="The form of log lines."),
    ] = "text",
) -> None:
    log_to(Lines(json=log_format == "json"))


def main() -> None:
    # The arguments may hold a password, which anyone could read in the list of processes.
    setproctitle(" ".join(["svp", *filter(str.isalpha, sys.argv[1:2])]))
    os.environ.update(ONE_THREAD)
    log_to(Lines(json=False))
    enforce_stops()
    try:
        if (status := app(prog_name="svp", standalone_mode=False) or 0) == INTERRUPTED:
            _fail("it was stopped before its work was done", 0)
        _flush_output()
        _exit(status)
    except typer.TyperException as error:
        if error.format_message().startswith("Usage:"):  # A group of commands, and none named.
            print(error.format_message())
            sys.exit(2)
        _fail(f"{error.format_message()} (see --help)", 2)
    except (BadInput, Unusable) as error:
        _fail(str(error), 2)
    except UnicodeEncodeError as error:
        letters = error.object[error.start : error.end]
        _fail(f"{letters!a} cannot be written in {error.encoding}; set PYTHONUTF8=1, or rename", 2)
    except Failure as error:
        _fail(str(error), 1)
    except BrokenPipeError, typer.Abort:
        _exit(1)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        _fail(f"cannot write {error.filename or 'its output'}: {cause_of(error)}", 1)


def _fail(message: str, status: int) -> NoReturn:
    """A URL that was given in the wrong place is repeated as a command, a value or a path."""
    for argument in filter(may_be_secret, sys.argv[1:]):
        for form in {
            argument,
            argument.partition("=")[2] if argument.startswith("-") else argument,
        }:
            if "://" in form or not is_on_disk(form):
                message = message.replace(form, "URL").replace(str(Path(form)), "URL")
    for line in message.splitlines():
        log.critical("%s", line)
    _exit(status)


def _flush_output() -> None:
    print(end="", flush=True)  # Unlike `sys.stdout.flush`, it allows for a closed standard output.


def _is_flushed() -> bool:
    """If not, Python's own last try would turn any exit status into 120."""
    try:
        _flush_output()
        sys.stderr.flush()
    except OSError:
        return False
    return True


def _exit(status: int) -> NoReturn:
    # Ray's clean-up waits for a head that is gone, or crashes. Triton's, after training, lists leaks.
    if not _is_flushed() or any(map(sys.modules.get, ("ray", "triton"))):
        os._exit(status)
    sys.exit(status)
