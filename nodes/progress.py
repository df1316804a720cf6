"""A progress bar on standard error, where that is a terminal."""

from collections.abc import Iterable, Iterator

from rich.console import Console
from rich.markup import escape
from rich.progress import track


def progress[T](items: Iterable[T], title: str, total: int | None = None) -> Iterator[T]:
    console = Console(stderr=True)
    yield from track(
        items,
        escape(title),
        total,
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )
