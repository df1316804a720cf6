"""Log lines on standard error, as text or as JSON."""

import json as jsonlib
import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

failed_writes = logging.getLogger("nodes.failed_writes")
"""Where any thread reports a write that failed, so that it is counted as well as logged."""


class Lines(logging.Handler):
    def __init__(self, *, json: bool) -> None:
        super().__init__()
        self.json = json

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
            sys.stderr.write(line + "\n")


def log_to(handler: logging.Handler) -> None:
    """Our own news, and other libraries' warnings."""
    logging.basicConfig(format="%(message)s", handlers=[handler], force=True)
    for package in ("stream", "engines", "nodes"):
        logging.getLogger(package).setLevel(logging.INFO)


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
