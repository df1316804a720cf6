"""Users' names for things, as they appear in paths and topics."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import count
from urllib.parse import quote

_UNSAFE = re.compile(r"""[\x00-\x1f\x7f/\\%#+?*:<>|"$]""")
_RESERVED = re.compile(r"\..*|summary.*\.json", re.DOTALL)


def escaped(name: str) -> str:
    """One path segment or topic level, percent-encoded no more than it must be."""
    text = _UNSAFE.sub(lambda found: quote(found[0], safe=""), name)
    return text.replace(".", "%2E") if _RESERVED.fullmatch(text) else text


def distinct(names: Iterable[str]) -> list[str]:
    """Repeats become NAME-2, NAME-3 and so on, avoiding the other names in any letter case."""
    names = list(names)
    wanted, given = {name.casefold() for name in names}, dict[str, str]()
    numbers = defaultdict[str, Iterator[int]](lambda: count(2))
    for name in names:
        if name.casefold() in given:
            numbered = (f"{name}-{number}" for number in numbers[name.casefold()])
            name = next(
                n for n in numbered if n.casefold() not in wanted and n.casefold() not in given
            )
        given[name.casefold()] = name
    return list(given.values())
