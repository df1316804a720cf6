"""Rules, and the events and counts that have come of them."""

from pydantic import StrictBool

from nodes.config.edits import plain
from nodes.config.model import Name, Rule
from nodes.events.event import Counts, Event
from nodes.web.routes import Routes, find
from nodes.web.service import Service
from stream.errors import BadInput

routes = Routes()


class NamedRule(Rule):
    name: str


class NewRule(Rule):
    name: str | None = None
    """So that a reply can be sent back. It must be the one in the address."""


@routes.add("GET", "/api/rules", "view")
def list_rules(service: Service) -> list[NamedRule]:
    """Every rule."""
    return [NamedRule(name=name, **dict(rule)) for name, rule in service.site.config.rules.items()]


@routes.add("PUT", "/api/rules/{rule}", "admin")
def put_rule(service: Service, rule: Name, body: NewRule) -> NamedRule:
    """Add or replace a rule."""
    if body.name not in (None, rule):
        raise BadInput("a rule cannot be renamed; add it under the new name, and remove the old")
    with service.site.editing() as fields:
        fields["rules"][rule] = keys = plain(body, exclude={"name"})
    return NamedRule(name=rule, **keys)


@routes.add("DELETE", "/api/rules/{rule}", "admin")
def remove_rule(service: Service, rule: str) -> None:
    """Remove a rule."""
    with service.site.editing() as fields:
        find(fields["rules"], rule, "rule")
        del fields["rules"][rule]


@routes.add("PUT", "/api/rules/{rule}/armed", "admin")
def arm_rule(service: Service, rule: str, body: StrictBool) -> None:
    """Arm or disarm a rule."""
    find(service.site.config.rules, rule, "rule")
    service.site.arm({rule: body})


@routes.add("GET", "/api/events", "view")
def list_events(service: Service) -> list[Event]:
    """The latest events, newest first."""
    return service.ask(service.events.recent) if service.events else []


@routes.add("GET", "/api/counts", "view")
def show_counts(service: Service) -> dict[str, Counts]:
    """By camera, the people in each zone and the crossings of each line."""
    return service.ask(service.events.counts) if service.events else {}
