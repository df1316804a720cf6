"""Log lines on standard error, as text or as JSON."""

import json as jsonlib
import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from logging.handlers import QueueHandler, QueueListener
from queue import SimpleQueue
from textwrap import indent

failed_writes = logging.getLogger("nodes.failed_writes")
"""Where any thread reports a write that failed, so that it is counted as well as logged."""

MAX_WAITING_LINES = 10_000

PRIORITIES = {logging.WARNING: "<4>", logging.ERROR: "<3>", logging.CRITICAL: "<2>"}
"""As sd-daemon(3) marks a line for the journal, which takes any other for mere information."""


def _goes_to_journal() -> bool:
    """The variable is inherited, also by a process whose standard error goes elsewhere."""
    if stream := os.environ.get("JOURNAL_STREAM"):
        found = os.fstat(2)
        return stream == f"{found.st_dev}:{found.st_ino}"
    return False


class Lines(logging.Handler):
    def __init__(self, *, json: bool) -> None:
        super().__init__()
        self.json, self.marks = json, PRIORITIES if _goes_to_journal() else {}

    def emit(self, record: logging.LogRecord) -> None:
        text, time = self.format(record), datetime.fromtimestamp(record.created, UTC)
        if self.json:
            line = jsonlib.dumps(
                {"time": time.isoformat(), "level": record.levelname.lower(), "message": text}
            )
        elif record.levelno == logging.CRITICAL:
            line = f"svp: {text}"
        else:
            line = f"{time.astimezone():%H:%M:%S} {text}"
        # Looked up each time, because the status display stands in for it while it is shown.
        with suppress(OSError):  # The log may be on the disk that is full, or its reader gone.
            sys.stderr.write(indent(line, self.marks.get(record.levelno, "")) + "\n")


def log_to(handler: logging.Handler) -> None:
    """Our own news, and other libraries' warnings."""
    logging.basicConfig(format="%(message)s", handlers=[handler], force=True)
    for package in ("stream", "engines", "nodes"):
        logging.getLogger(package).setLevel(logging.INFO)


@contextmanager
def logging_aside() -> Iterator[None]:
    """A thread of its own writes the lines, so that a log which nobody reads holds up no result."""
    root, waiting = logging.getLogger(), SimpleQueue[logging.LogRecord]()
    writers, queuer = root.handlers, QueueHandler(waiting)
    queuer.addFilter(lambda _: waiting.qsize() < MAX_WAITING_LINES)
    with QueueListener(waiting, *writers, respect_handler_level=True):
        root.handlers = [queuer]
        try:
            yield
        finally:
            root.handlers = writers


@contextmanager
def counting_failed_writes(count: Callable[[], object]) -> Iterator[None]:
    def tally(record: logging.LogRecord) -> bool:
        count()
        return True

    failed_writes.addFilter(tally)
    try:
        yield
    finally:
        failed_writes.removeFilter(tally)
