"""What a run does with its results besides publishing them."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from nodes.config.model import Config
from nodes.site import Site
from nodes.supervisor.loop import Supervisor
from stream.bus import Feed

if TYPE_CHECKING:
    from nodes.events.hub import Events
    from nodes.sightings.keeper import Keeper

log = logging.getLogger(__name__)

EVENTS_SECONDS, SIGHTINGS_SECONDS = 10, 30
"""How long a run of files waits for its next event to be taken, and for its sightings to be stored."""


class Outputs:
    """Events and sightings, each only if the run has a use for it, kept in step with the site."""

    def __init__(self, site: Site, state: Path, feed: Feed | None) -> None:
        self.site, self.parts = site, list["Events | Keeper"]()
        self.events: Events | None = None
        self.keeper: Keeper | None = None
        config = self.first = site.config
        if config.is_live or any(each.zones or each.lines for each in config.cameras.values()):
            from nodes.events import hub

            self.events = hub.Events(config, state, feed, site.arm)
            self.parts.append(self.events)
            if config.rules and not (feed or site.options.listen or self.events.delivery.couriers):
                log.warning("The rules' events go nowhere; add an output, or --publish")
        if site.options.state:
            from nodes.sightings import keeper

            zones_of = self.events.zones_of if self.events else lambda *_: frozenset[str]()
            self.keeper = keeper.Keeper(config, state, zones_of, site.options.out)
            self.parts.append(self.keeper)

    def attach(self, supervisor: Supervisor) -> None:
        def configure(config: Config) -> None:
            supervisor.cameras.want(config.cameras)
            supervisor.is_due = True
            for part in self.parts:
                part.configure(config)

        def on_change(config: Config) -> None:
            # Nobody waits for this, and a future logs what its callback raises.
            supervisor.call(partial(configure, config)).add_done_callback(Future.result)

        supervisor.observers += self.parts
        with self.site.turn:  # MQTT may have armed a rule already.
            self.site.on_change = on_change
            if self.site.config is not self.first:
                on_change(self.site.config)

    def drain(self, is_stopped: Callable[[], bool]) -> None:
        """A run of files is there to pass on what it found, so it waits. A stop cuts that short."""
        if self.keeper:
            self.keeper.drain(SIGHTINGS_SECONDS, is_stopped)
        if self.events:
            self.events.delivery.drain(EVENTS_SECONDS, is_stopped)

    def losses(self, *, was_stopped: bool) -> Iterator[str]:
        """Of a run of files, once this is closed."""
        state = self.site.options.state
        if self.keeper and not self.keeper.has_stored_all:
            yield f"some sightings were not stored: {state} is full or cannot be written; run it again"
        if self.events and self.events.delivery.waiting and not (state or was_stopped):
            yield "some events were not delivered; check their receiver, or keep them with --state"

    def close(self) -> None:
        for part in reversed(self.parts):
            part.close()
