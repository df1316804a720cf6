"""What the routes work on."""

from collections.abc import Callable
from dataclasses import dataclass

from aiohttp import web

from nodes.events.hub import Events
from nodes.sightings.store import Store
from nodes.site import Site
from nodes.supervisor.cameras import Slot
from nodes.supervisor.loop import Supervisor
from nodes.web.previews import Previews
from nodes.web.routes import find
from stream.errors import BadInput

ASK_SECONDS = 10


@dataclass(frozen=True)
class Service:
    site: Site
    supervisor: Supervisor
    previews: Previews
    events: Events | None

    @property
    def store(self) -> Store:
        if self.site.options.state is None:
            raise BadInput("this run keeps no sightings; give it --state DIR")
        return Store(self.site.options.state)

    def ask[T](self, action: Callable[[], T]) -> T:
        """Run `action` on the supervisor's thread, after every change made so far."""
        future = self.supervisor.call(action)
        try:
            return future.result(ASK_SECONDS)
        except TimeoutError:
            future.cancel()
            raise web.HTTPServiceUnavailable(text="the service is busy; try again") from None

    def with_slot[T](self, camera: str, action: Callable[[Slot], T]) -> T:
        def act() -> T:
            slots = self.supervisor.cameras.slots
            return action(find({n: s for n, s in slots.items() if s.wanted}, camera, "camera"))

        return self.ask(act)
