"""The events that Home Assistant may have missed. It keeps no session, so a broker holds none for it."""

import math
from collections import deque

from nodes.events.event import Event

KEPT_EVENTS = 500
RETURN_SECONDS = 600
"""A broker that was away has lost Home Assistant too, and a machine with both may still be starting.
If it has not announced itself after this long, it never left."""


class Absence:
    """Times are of the monotonic clock."""

    def __init__(self) -> None:
        self.events: deque[Event] = deque(maxlen=KEPT_EVENTS)
        self.until = -math.inf

    def suspect(self, now: float) -> None:
        """We have connected, and nothing tells whether it has."""
        self._forget_if_over(now)
        self.until = max(self.until, now + RETURN_SECONDS)

    def begin(self) -> None:
        """It has left. Unless it died while starting again, it was there until now."""
        if self.until < math.inf:
            self.events.clear()
        self.until = math.inf

    def note(self, event: Event, now: float) -> None:
        if event.rule and now < self.until:
            self.events.append(event)

    def end(self, now: float) -> list[Event]:
        """It has announced itself. These are to be sent again."""
        self._forget_if_over(now)
        missed, self.until = list(self.events), -math.inf
        self.events.clear()
        return missed

    def _forget_if_over(self, now: float) -> None:
        if now >= self.until:
            self.events.clear()
