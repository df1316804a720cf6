"""Checking plain values against the model, with faults in words that name the key and the cure."""

import difflib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from nodes.config.model import Config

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
    named = False
    for step in key[:-1]:
        if named or isinstance(step, int):
            named = False
        else:
            annotation = model.model_fields[step].annotation
            model, named = (
                next(models_in(annotation)),
                getattr(annotation, "__origin__", None) is dict,
            )
    return Misplaced(key, f"unknown key; {nearest(str(key[-1]), list(model.model_fields))}")


def loose_rules(config: Config) -> Iterator[Misplaced]:
    """A fault for each rule whose camera, zone or line does not exist."""
    for name, rule in config.rules.items():
        if (camera := config.cameras.get(rule.camera)) is None:
            yield Misplaced(
                ("rules", name, "camera"),
                f"no such camera; {nearest(rule.camera, list(config.cameras))}",
            )
            continue
        kind, places = (
            ("line", list(camera.lines)) if rule.event == "cross" else ("zone", list(camera.zones))
        )
        if rule.place not in places:
            yield Misplaced(
                ("rules", name, "place"),
                f"{rule.camera} has no such {kind}; {nearest(rule.place, places)}",
            )


def validate(fields: Any, folder: Path | None = None) -> Config:
    """Only fields from a file in `folder` may point at the environment and at other files."""
    try:
        return Config.model_validate(fields, context=folder and {"folder": folder})
    except ValidationError as error:
        raise explain(error, Config) from None
