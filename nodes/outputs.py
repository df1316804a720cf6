"""What a run does with its results besides publishing them."""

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


class Outputs:
    """Events and sightings, each only if the run has a use for it, kept in step with the site."""

    def __init__(self, site: Site, state: Path, feed: Feed | None) -> None:
        self.site, self.parts = site, list["Events | Keeper"]()
        self.events: Events | None = None
        config = self.first = site.config
        if config.is_live or any(each.zones or each.lines for each in config.cameras.values()):
            from nodes.events import hub

            self.events = hub.Events(config, state, feed)
            self.events.on_arm = site.arm
            self.parts.append(self.events)
        if site.options.state:
            from nodes.sightings import keeper

            zones_of = self.events.zones_of if self.events else lambda *_: frozenset[str]()
            self.parts.append(keeper.Keeper(config, state, zones_of, site.options.out))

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

    def close(self) -> None:
        for part in reversed(self.parts):
            part.close()
