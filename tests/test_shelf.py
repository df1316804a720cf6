"""What AdaptNet keeps of a live camera takes its room once, and stays what it was."""

import torch
from hypothesis import given
from hypothesis import strategies as st

from nodes.adapt.shelf import Shelf

PLACES = 4


@given(st.lists(st.tuples(st.integers(1, 5), st.integers(0, PLACES - 1)), min_size=1))
def test_things_on_a_shelf_keep_their_values_and_share_one_block(arrivals):
    shelf, kept = Shelf(PLACES), {}
    for width, place in arrivals:
        new = torch.rand(1, 3, 2, width).contiguous(memory_format=torch.channels_last)
        kept[place] = new, new.clone()
        shelf.hold((each for each, _ in kept.values()), largest=18)
        assert len({each.untyped_storage().data_ptr() for each, _ in kept.values()}) == 1
        assert all(a.equal(b) and a.stride() == b.stride() for a, b in kept.values())
