"""When a network that serves one thread at a time is compiled again."""

from itertools import count
from queue import Empty
from threading import Event

import pytest

from engines.backends.copies import Copies


class AlwaysBusy:
    """Its copy is never idle, and comes after a wait of 4 ms on a clock of its own."""

    def __init__(self):
        self.now, self.given = 0.0, set()

    def get_nowait(self):
        raise Empty

    def get(self):
        self.now += 0.004
        return 0

    def put(self, copy):
        self.given.add(copy)


@pytest.mark.parametrize(("seconds_apart", "first_copy_at"), [(0.01, 8), (0.19, 15), (0.5, None)])
def test_only_callers_that_often_wait_get_a_copy(seconds_apart, first_copy_at):
    busy, counts = AlwaysBusy(), []
    copies = Copies(count().__next__, lambda: busy.now)
    copies.idle = busy
    for _ in range(1000):
        with copies.lent(), copies.making:
            counts.append(len(busy.given - {0}))
        busy.now += seconds_apart
    assert (counts.index(1) if 1 in counts else None) == first_copy_at


def test_no_caller_waits_for_a_copy_to_be_made():
    busy, may_finish = AlwaysBusy(), Event()
    copies = Copies(lambda: 0, lambda: busy.now)
    copies.idle, copies.make = busy, lambda: may_finish.wait(60)
    for _ in range(100):
        with copies.lent():
            pass
    assert busy.given == {0} and copies.making.locked()
    may_finish.set()
    with copies.making:
        assert busy.given == {0, True}


def test_a_copy_comes_back_after_a_failure():
    copies = Copies(object)
    with pytest.raises(ZeroDivisionError), copies.lent() as first:
        raise ZeroDivisionError
    with copies.lent() as second:
        assert second is first
