"""Checking plain values against the model, with faults in words that name the key and the cure."""

import difflib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ValidationError

from nodes.config.model import Config, Rule

type Key = tuple[str | int, ...]

PLAIN_WORDS = {
    **dict.fromkeys(
        ("model_type", "dict_type"), "it must hold keys, each with its value, as in `key: value`"
    ),
    "time_parsing": "it is not a valid time; write it like 18:00",
    "zoneinfo_str": "no such time zone; write it like Europe/Oslo",
}
"""By pydantic's type of error, where its own message has no cure."""


class Misplaced(ValueError):
    """A fault at one key of a configuration."""

    def __init__(self, key: Key, problem: str) -> None:
        where = ".".join(map(str, key)).encode(errors="replace").decode()
        super().__init__(" ".join(f"{where or 'the top level'}: {problem}".splitlines()))
        self.key, self.problem = key, problem


def nearest(word: str, choices: list[str]) -> str:
    close = difflib.get_close_matches(word, choices, n=1, cutoff=0.5)
    return f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(choices) or 'none'}"


def models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for inner in get_args(annotation):
        yield from models_in(inner)


def explain(error: ValidationError, model: Any) -> Misplaced:
    """The most telling of pydantic's complaints: a misspelt key also makes a right one go missing."""
    first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    key = tuple(step for step in first["loc"] if step != "[key]")
    if first["type"] in PLAIN_WORDS:
        return Misplaced(key, PLAIN_WORDS[first["type"]])
    if first["type"] != "extra_forbidden":
        problem = first["msg"].removeprefix("Value error, ")
        return Misplaced(key, problem[0].lower() + problem[1:])
    choices = list(_model_at(model, key[:-1]).model_fields)
    return Misplaced(key, f"unknown key; {nearest(str(key[-1]), choices)}")


def _model_at(model: Any, key: Key) -> Any:
    steps = (step for step in key if isinstance(step, str))
    for step in steps:
        annotation = model.model_fields[step].annotation
        model = next(models_in(annotation))
        if get_origin(annotation) is dict:
            next(steps)  # The user's name for it.
    return model


def loose_rules(config: Config) -> list[str]:
    """Those whose camera, zone or line does not exist."""
    return [name for name, rule in config.rules.items() if rule.place not in _places(config, rule)]


def check_rules(config: Config) -> None:
    if not (loose := loose_rules(config)):
        return
    key, rule = ("rules", loose[0]), config.rules[loose[0]]
    if rule.camera not in config.cameras:
        cure = nearest(rule.camera, list(config.cameras))
        raise Misplaced((*key, "camera"), f"no such camera; {cure}")
    kind = "line" if rule.event == "cross" else "zone"
    cure = nearest(rule.place, _places(config, rule))
    raise Misplaced((*key, "place"), f"{rule.camera} has no such {kind}; {cure}")


def _places(config: Config, rule: Rule) -> list[str]:
    if (camera := config.cameras.get(rule.camera)) is None:
        return []
    return list(camera.lines if rule.event == "cross" else camera.zones)


def validate(fields: Any, folder: Path | None = None) -> Config:
    """Only fields from a file in `folder` may point at the environment and at other files."""
    try:
        return Config.model_validate(fields, context=folder and {"folder": folder})
    except ValidationError as error:
        raise explain(error, Config) from None
