"""A stop ends a command in time, even one that waits for a database or for its own output."""

import logging
import os
import signal
from threading import Event, Thread

log = logging.getLogger(__name__)

STOPS = signal.SIGINT, signal.SIGTERM
GRACE_SECONDS, LAST_WORD_SECONDS = 4.7, 0.1


def enforce_stops() -> None:
    """Python handles a signal only between its own steps, but writes its number to a pipe at once."""
    heard, told = os.pipe()
    os.set_blocking(told, False)
    signal.set_wakeup_fd(told)
    os.register_at_fork(after_in_child=lambda: signal.set_wakeup_fd(-1))
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As under nohup.
        signal.signal(signal.SIGHUP, signal.default_int_handler)  # So that drafts are cleared away.
    Thread(target=_cut_off, args=[heard], name="stops", daemon=True).start()


def _cut_off(heard: int) -> None:
    while os.read(heard, 1)[0] not in STOPS:
        pass
    Event().wait(GRACE_SECONDS)
    # The log may be what is stuck.
    Thread(target=log.critical, args=["it did not stop in time, and was cut off"]).start()
    Event().wait(LAST_WORD_SECONDS)
    os._exit(1)
