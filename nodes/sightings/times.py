"""Times as people type them."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta

UNIT_SECONDS = {
    name: seconds
    for names, seconds in [
        ("s sec second seconds", 1),
        ("m min minute minutes", 60),
        ("h hour hours", 3600),
        ("d day days", 86_400),
        ("w week weeks", 604_800),
    ]
    for name in names.split()
}
AMOUNT = re.compile(r"(\d+(?:\.\d+)?) ?([a-z]+) ?")
CLOCK = re.compile(r"(\d\d?)(:[\d:.]+z?)")
DAY = re.compile(r"\d{4}-?\d\d-?\d\d")
MOMENT = re.compile(DAY.pattern + "[t ].+")
MAX_LETTERS = 50


def parse_time(text: str, now: datetime, *, end_of_day: bool = False) -> datetime:
    """In UTC. Without an offset it is this machine's time. A bare day is its start, or its end."""
    if len(text) <= MAX_LETTERS:
        if re.search(r"\d ?M(?![A-Za-z])", text):
            raise ValueError(f"in {text!r}, M may be minutes or months; write m, or days as in 90d")
        with suppress(ValueError, KeyError, OverflowError):
            moment = _parse(text.strip().lower(), now)
            if not isinstance(moment, datetime):
                moment = datetime.combine(moment, time.max if end_of_day else time.min)
            return moment.astimezone(UTC)
    raise ValueError(
        f"{text[:MAX_LETTERS]!r} is not a time; "
        "write it like 2027-01-02, 2027-01-02T08:00Z, 08:00, yesterday or 2h"
    )


def _parse(text: str, now: datetime) -> date:
    today, ago = now.astimezone().date(), text.removesuffix("ago")
    if named := {"now": now, "today": today, "yesterday": today - timedelta(days=1)}.get(text):
        return named
    if ago and not AMOUNT.sub("", ago):
        seconds = sum(float(number) * UNIT_SECONDS[unit] for number, unit in AMOUNT.findall(ago))
        return now - timedelta(seconds=seconds)
    # The library alone would read 02:00-03:00 as an offset, and 2027010208 as a day.
    if clock := CLOCK.fullmatch(text):
        return datetime.fromisoformat(f"{today}T{clock[1]:0>2}{clock[2].upper()}")
    if DAY.fullmatch(text):
        return date.fromisoformat(text)
    if MOMENT.fullmatch(text):
        return datetime.fromisoformat(text.upper())
    raise ValueError(text)
