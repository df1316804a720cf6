"""What AdaptNet has done to a camera's heads, and the ways to stop or undo it."""

from collections.abc import Callable

from msgspec.structs import asdict
from pydantic import StrictBool

from nodes.state.heads import Heads, Listing
from nodes.supervisor.cameras import Slot
from nodes.web.routes import Routes
from nodes.web.service import Service
from stream.messages import TeacherStatus

routes = Routes()


class Adaptation(Listing):
    enabled: bool
    teacher: TeacherStatus


@routes.add("GET", "/api/cameras/{camera}/adaptation", "view")
def show_adaptation(service: Service, camera: str) -> Adaptation:
    """A camera's heads, and AdaptNet's attempts, newest first."""

    def describe(slot: Slot) -> Adaptation:
        enabled = slot.wanted is not None and slot.wanted.adapt
        teacher = service.supervisor.adaptation.teacher if enabled else "off"
        return Adaptation(**asdict(slot.heads.listing()), enabled=enabled, teacher=teacher)

    return service.with_slot(camera, describe)


@routes.add("PUT", "/api/cameras/{camera}/adaptation/frozen", "admin")
def freeze(service: Service, camera: str, body: StrictBool) -> Adaptation:
    """Keep the heads that serve now, or let them change again."""
    service.with_slot(camera, lambda slot: slot.heads.freeze(body))
    return show_adaptation(service, camera)


@routes.add("POST", "/api/cameras/{camera}/adaptation/roll-back", "admin")
def roll_back(service: Service, camera: str) -> Adaptation:
    """Drop the newest heads, and serve those before them."""
    return _undo(service, camera, Heads.roll_back)


@routes.add("POST", "/api/cameras/{camera}/adaptation/reset", "admin")
def reset(service: Service, camera: str) -> Adaptation:
    """Drop all that the camera has learnt, and serve the base heads."""
    return _undo(service, camera, Heads.reset)


def _undo(service: Service, camera: str, drop: Callable[[Heads], None]) -> Adaptation:
    def undo(slot: Slot) -> None:
        drop(slot.heads)
        service.supervisor.adaptation.serve_head(slot)

    service.with_slot(camera, undo)
    return show_adaptation(service, camera)
