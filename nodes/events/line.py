"""Who crosses one line."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from nodes.events.event import Event, Side
from nodes.events.moment import Moment, Walker
from nodes.places import Point


def turn(a: Point, b: Point, point: Point) -> float:
    """Above 0 if `point` is on the right, looking from `a` to `b` in a picture whose y runs down."""
    return (b[0] - a[0]) * (point[1] - a[1]) - (b[1] - a[1]) * (point[0] - a[0])


def crossing(ends: tuple[Point, Point], start: Point, stop: Point) -> int:
    """1 for a step between the `ends` to the right, -1 for one to the left, and otherwise 0."""
    change = (turn(*ends, stop) > 0) - (turn(*ends, start) > 0)
    return change if change and turn(start, stop, ends[0]) * turn(start, stop, ends[1]) <= 0 else 0


@dataclass
class Passage:
    feet: Point
    net: int = 0
    """Crossings to the right less those to the left, since the last that was reported."""
    crossed_seconds: float = 0


class Line:
    def __init__(self, name: str, ends: tuple[Point, Point]) -> None:
        self.name, self.ends = name, ends
        self.passages: dict[Walker, Passage] = {}
        self.totals: Counter[Side] = Counter()

    def update(self, moment: Moment) -> Iterator[Event]:
        for walker in moment.walkers.values():
            passage = self.passages.setdefault(walker, Passage(walker.feet))
            if step := crossing(self.ends, passage.feet, walker.feet):
                passage.net, passage.crossed_seconds = passage.net + step, moment.seconds
            passage.feet = walker.feet
            if passage.net and self._is_over(walker, passage, moment):
                to_right = turn(*self.ends, walker.feet) > 0
                if to_right == (passage.net > 0):  # Otherwise they came back round an end.
                    side: Side = "right" if to_right else "left"
                    self.totals[side] += 1
                    yield moment.event("cross", self.name, walker, direction=side)
                passage.net = 0
            if walker.state == "gone":
                del self.passages[walker]

    def _is_over(self, walker: Walker, passage: Passage, moment: Moment) -> bool:
        if walker.state != "gone":
            is_steady = walker.state == "visible" and moment.is_steady(passage.crossed_seconds)
            return is_steady and self._is_clear(walker)
        # At a door, people vanish as soon as they have crossed. Below the picture, no feet are seen.
        has_left = self._is_clear(walker) or 1 - walker.feet[1] < walker.margin
        return has_left and walker.seen_seconds - walker.born_seconds >= moment.debounce_seconds

    def _is_clear(self, walker: Walker) -> bool:
        a, b, feet = ((x * walker.aspect, y) for x, y in (*self.ends, walker.feet))
        return abs(turn(a, b, feet)) >= walker.margin * math.dist(a, b)
