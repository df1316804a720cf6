"""What a rule asks of the clock and of someone's clothes."""

from collections.abc import Sequence
from datetime import datetime

from nodes.clothing import Outfit
from nodes.config.model import DAYS, Clothing, Hours, Rule


def is_scheduled(schedule: Sequence[Hours], local: datetime) -> bool:
    today, yesterday, time = DAYS[local.weekday()], DAYS[local.weekday() - 1], local.time()

    def covers(span: Hours) -> bool:
        if span.start < span.end:
            return today in span.days and span.start <= time < span.end
        return (today in span.days and span.start <= time) or (
            yesterday in span.days and time < span.end
        )

    return any(map(covers, schedule))


def clothing_keys(rule: Rule) -> set[str]:
    return _named(rule.wearing).keys() | _named(rule.not_wearing).keys()


def is_dressed_for(rule: Rule, outfit: Outfit) -> bool | None:
    """None if the answer turns on something unknown."""
    answers = [_wears(outfit, rule.wearing)]
    if _named(rule.not_wearing):
        wears = _wears(outfit, rule.not_wearing)
        answers.append(None if wears is None else not wears)
    return _all(answers)


def _named(clothing: Clothing | None) -> dict[str, str | bool]:
    return {key: value for key, value in clothing or () if value is not None}


def _wears(outfit: Outfit, clothing: Clothing | None) -> bool | None:
    pairs = [(getattr(outfit, key), wanted) for key, wanted in _named(clothing).items()]
    return _all([None if worn is None else worn == wanted for worn, wanted in pairs])


def _all(answers: list[bool | None]) -> bool | None:
    """Kleene's and: one false settles it, whatever is unknown."""
    return False if False in answers else None if None in answers else True
