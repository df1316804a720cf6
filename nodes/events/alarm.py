"""When one rule goes off."""

import math
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, Literal, NamedTuple
from zoneinfo import ZoneInfo

from nodes.config.model import Rule
from nodes.events.conditions import clothing_keys, is_dressed_for, is_scheduled
from nodes.events.event import Event, Verdict
from nodes.events.moment import Moment, Walker
from nodes.events.zone import SHORT_OUTAGE_SECONDS, Zone

CLOTHING_SECONDS = 2.0
"""How long a new track has to show its clothes, and how long the vote on each then runs before a
rule trusts it. A track's first frames are its worst: half in view, or far away."""
DETAILS = "direction", "seconds", "reason"


class Cause(NamedTuple):
    walker: Walker
    details: dict[str, Any]
    may_be_back: bool = False
    """Found inside just after an outage, and so perhaps someone from before it."""


class Alarm:
    """Enter, leave and cross happen, and are missed while the rule is quiet. Dwell and count
    last: they go off once, as soon as they hold and the rule may speak."""

    def __init__(self, name: str, rule: Rule, timezone: ZoneInfo | None) -> None:
        self.name, self.rule, self.timezone = name, rule, timezone
        self.last_seconds = -math.inf
        self.before_restart: datetime | None = None
        """When it last went off in an earlier run."""
        self.undecided: list[Cause] = []
        self.excused = 0
        """How many it has taken for people from before the last outage."""
        self.told: set[Walker | Zone] = set()
        """What it has gone off for, and still holds of."""

    def change(self, rule: Rule, timezone: ZoneInfo | None) -> None:
        if (rule.event, rule.place) != (self.rule.event, self.rule.place):
            self.undecided, self.told = [], set()
        if not rule.armed:
            self.undecided = []
        self.rule, self.timezone = rule, timezone

    def interrupt(self, moment: Moment, zone: Zone | None) -> Iterator[Event]:
        yield from self._decide(moment, zone)
        self.excused = 0

    def resume(self, outage_seconds: float) -> None:
        if outage_seconds > SHORT_OUTAGE_SECONDS:
            self.told.clear()

    def update(self, moment: Moment, events: Sequence[Event], zone: Zone | None) -> Iterator[Event]:
        if (then := self.before_restart) and (now := moment.result.time) and then <= now:
            self.last_seconds = moment.seconds - (now - then).total_seconds()
        self.before_restart = None
        if not self._is_active(moment):
            self.told.clear()
        elif zone and self.rule.event == "dwell":
            yield from self._dwell(moment, zone)
        elif zone and self.rule.event == "count":
            yield from self._count(moment, zone)
        elif zone and self.rule.event == "enter":
            self.undecided += [Cause(walker, {}, back) for walker, back in zone.arrivals.items()]
        else:
            self.undecided += self._causes(moment, events)
        yield from self._decide(moment, zone)

    def _is_active(self, moment: Moment) -> bool:
        rule, time = self.rule, moment.result.time
        if rule.armed and rule.schedule and time:
            return is_scheduled(rule.schedule, time.astimezone(self.timezone))
        return rule.armed

    def _causes(self, moment: Moment, events: Sequence[Event]) -> list[Cause]:
        rule = self.rule
        return [
            Cause(moment.walkers[event.track], {key: getattr(event, key) for key in DETAILS})
            for event in events
            if event.track is not None
            and (event.event, event.place) == (rule.event, rule.place)
            and (rule.event != "cross" or rule.direction in (None, event.direction))
        ]

    def _decide(self, moment: Moment, zone: Zone | None) -> Iterator[Event]:
        causes, self.undecided = self.undecided, []
        for cause in causes:
            verdict = self._judge(cause.walker, moment)
            if verdict == "not yet":
                self.undecided.append(cause)
            elif verdict == "no":
                continue
            elif zone and cause.may_be_back and self.excused < self._expected(moment, zone):
                self.excused += 1
            elif self._has_cooled(moment):
                yield self._go_off(moment, verdict, cause.walker, **cause.details)

    def _expected(self, moment: Moment, zone: Zone) -> int:
        """Those from before the outage who were dressed as the rule asks."""
        return sum(self._judge(walker, moment) != "no" for walker in zone.earlier)

    def _dwell(self, moment: Moment, zone: Zone) -> Iterator[Event]:
        present = zone.present()
        self.told.intersection_update(present)
        for walker, stay in present.items():
            if stay.seconds < self.rule.seconds or walker in self.told:
                continue
            verdict = self._judge(walker, moment)
            if (verdict == "match" or verdict == "unknown") and self._has_cooled(moment):
                self.told.add(walker)
                yield self._go_off(moment, verdict, walker, seconds=stay.seconds)

    def _count(self, moment: Moment, zone: Zone) -> Iterator[Event]:
        judged = [(walker, self._judge(walker, moment)) for walker in zone.present()]
        # As with the zone's own count, it takes people in view to raise it.
        seen = [v for w, v in judged if v in ("match", "unknown") and w.state == "visible"]
        may_count = sum(verdict != "no" for _, verdict in judged)
        if may_count < self.rule.at_least and not zone.is_recovering(moment):
            self.told.clear()
        elif len(seen) >= self.rule.at_least and not self.told and self._has_cooled(moment):
            self.told.add(zone)
            is_sure = seen.count("match") >= self.rule.at_least
            yield self._go_off(moment, "match" if is_sure else "unknown", count=len(seen))

    def _judge(self, walker: Walker, moment: Moment) -> Verdict | Literal["no", "not yet"]:
        starts = [
            walker.known_seconds.get(k, walker.born_seconds) for k in clothing_keys(self.rule)
        ]
        if walker.state != "gone" and not all(moment.is_past(s + CLOTHING_SECONDS) for s in starts):
            return "not yet"
        if (holds := is_dressed_for(self.rule, walker.outfit)) is not None:
            return "match" if holds else "no"
        return "unknown" if self.rule.if_unknown == "report" else "no"

    def _has_cooled(self, moment: Moment) -> bool:
        return moment.is_past(self.last_seconds + self.rule.cooldown_seconds)

    def _go_off(
        self, moment: Moment, verdict: Verdict, who: Walker | None = None, **details: Any
    ) -> Event:
        rule, self.last_seconds = self.rule, moment.seconds
        clothing = verdict if clothing_keys(rule) else None
        return moment.event(
            rule.event, rule.place, who, rule=self.name, clothing=clothing, **details
        )
