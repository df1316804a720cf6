"""Sorting mixed work into batches that one call of a back end can take."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence


def grouped[T, K: Hashable](items: Iterable[T], kind: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[kind(item)].append(item)
    return groups


def by_kind[T, R](
    step: Callable[[list[T]], Iterable[R]], items: Sequence[T], kind: Callable[[T], Hashable]
) -> list[R]:
    """`step` once for each kind of item. Its results come back in the items' own order."""
    results = {key: iter(step(group)) for key, group in grouped(items, kind).items()}
    return [next(results[kind(item)]) for item in items]


def waves[T](items: Iterable[T], owner: Callable[[T], Hashable]) -> list[list[T]]:
    """Each owner's first item, then each owner's second, and so on."""
    queues = grouped(items, owner).values()
    longest = max(map(len, queues), default=0)
    return [[queue[i] for queue in queues if i < len(queue)] for i in range(longest)]
