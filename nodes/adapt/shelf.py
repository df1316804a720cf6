"""Room for what a camera keeps to learn from, all taken at once.

At the teacher's pace, many cameras' queues take hours to fill. On a shelf they have their full size
from the first sample, so a machine that is too small shows it at the start, and the heap is not
strewn with small things that stay for long.
"""

from collections.abc import Iterable

from torch import Tensor


class Shelf:
    def __init__(self, places: int) -> None:
        self.places, self.rows = places, list[Tensor]()

    def hold(self, kept: Iterable[Tensor], largest: int = 0) -> None:
        """Move in those that are new, over any that are no longer `kept`, which must not be read again.

        They are dense and of one type. The places grow if one has more than `largest` elements.
        """
        if not (tensors := list(kept)):
            return
        length = max(largest, *(each.numel() for each in tensors))
        if not self.rows or len(self.rows[0]) < length:
            self.rows = list(tensors[0].new_zeros(self.places, length))
        shelved, taken = ({each.data_ptr() for each in group} for group in (self.rows, tensors))
        free = (row for row in self.rows if row.data_ptr() not in taken)
        for each in tensors:
            if each.data_ptr() not in shelved:
                each.data = next(free).as_strided(each.shape, each.stride()).copy_(each)
