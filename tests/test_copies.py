"""When a network that serves one thread at a time is compiled again."""

from itertools import count
from queue import Empty

import pytest

from engines.backends.copies import Copies


class AlwaysBusy:
    """Its copy is never idle, and comes after a wait of 4 ms on a clock of its own."""

    now = 0.0

    def get_nowait(self):
        raise Empty

    def get(self):
        self.now += 0.004
        return 0

    def put(self, copy):
        pass


@pytest.mark.parametrize(("seconds_apart", "first_copy_at"), [(0.01, 8), (0.19, 15), (0.5, None)])
def test_only_callers_that_often_wait_get_a_copy(seconds_apart, first_copy_at):
    busy, lent = AlwaysBusy(), []
    copies = Copies(count().__next__, lambda: busy.now)
    copies.idle = busy
    for _ in range(1000):
        with copies.lent() as copy:
            lent.append(copy)
        busy.now += seconds_apart
    assert (lent.index(1) if 1 in lent else None) == first_copy_at


def test_a_copy_comes_back_after_a_failure():
    copies = Copies(object)
    with pytest.raises(ZeroDivisionError), copies.lent() as first:
        raise ZeroDivisionError
    with copies.lent() as second:
        assert second is first
