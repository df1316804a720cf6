"""Changes made through the API, kept as differences from the file. The later change wins."""

import hashlib
import logging
from collections.abc import Iterator
from copy import deepcopy
from typing import Any

import msgspec
from pydantic import BaseModel, SecretStr

from nodes.config.checks import Misplaced, loose_rules, validate
from nodes.config.model import Config
from stream.source import parse_source

log = logging.getLogger(__name__)

type Fields = dict[str, Any]
"""Plain values, with secrets in the clear."""
type Key = tuple[str, ...]

EDITABLE, LOGIN = ("cameras", "rules"), ("user", "password")


class Edit(msgspec.Struct, frozen=True):
    key: Key
    value: Any
    """None removes the key."""
    replaces: str
    """A digest of what the file said there. Once it says something else, the edit is void."""


def plain(model: BaseModel, **options: Any) -> Fields:
    return msgspec.to_builtins(model.model_dump(**options), enc_hook=SecretStr.get_secret_value)


def fields_of(config: Config) -> Fields:
    return {
        "cameras": {
            name: {"zones": {}, "lines": {}} | plain(camera, exclude_defaults=True)
            for name, camera in config.cameras.items()
        },
        "rules": {name: plain(rule, exclude_defaults=True) for name, rule in config.rules.items()},
    }


def with_fields(config: Config, fields: Fields) -> Config:
    checked = validate(fields)
    return config.model_copy(update={section: getattr(checked, section) for section in EDITABLE})


def put(fields: Fields, key: Key, value: Any) -> None:
    """None removes the key. Where its parent does not exist, nothing happens."""
    if (parent := _at(fields, key[:-1])) is None:
        return
    if value is None:
        parent.pop(key[-1], None)
    else:
        parent[key[-1]] = deepcopy(value)


def move(camera: Fields, url: str) -> None:
    """Drop a camera's login if `url` is elsewhere, so that no other host is ever sent it."""
    if parse_source(url).label != parse_source(camera["url"]).label:
        for name in LOGIN:
            camera.pop(name, None)


def merge(file: Config, edits: list[Edit]) -> tuple[Config, list[Edit]]:
    """The configuration that is to run, and the edits that the file has not overtaken."""
    fields = fields_of(file)
    for edit in edits:
        if edit.key[::2] == ("cameras", "url") and edit.replaces == _digest(fields, edit.key):
            move(fields["cameras"][edit.key[1]], edit.value)
    kept = []
    for edit in edits:
        is_waiting = len(edit.key) > 2 and _at(fields, edit.key[:2]) is None
        if is_waiting or edit.replaces == _digest(fields, edit.key):
            kept.append(edit)
        else:
            log.warning("%s changed in the file; the API's edit is dropped", ".".join(edit.key))
    for edit in kept:
        put(fields, edit.key, edit.value)
    try:
        config = with_fields(file, fields)
    except Misplaced as fault:
        if len(rest := [edit for edit in kept if edit.key[:2] != fault.key[:2]]) == len(kept):
            raise
        log.warning("%s; the API's edits to it are dropped", fault)
        return merge(file, rest)
    rules = dict(config.rules)
    for loose in loose_rules(config):
        log.warning("%s; the rule is left out", loose)
        del rules[str(loose.key[1])]
    return config.model_copy(update={"rules": rules}), kept


def edits_between(file: Config, running: Config, wanted: Config, earlier: list[Edit]) -> list[Edit]:
    """What turns `file` into `wanted`. Edits that wait for an absent camera or rule wait on."""
    old, now, new = map(fields_of, (file, running, wanted))
    for name in old["cameras"].keys() & new["cameras"].keys():
        move(old["cameras"][name], new["cameras"][name]["url"])
    waiting = [e for e in earlier if not any(_at(each, e.key[:2]) for each in (old, now, new))]
    return waiting + [Edit(key, value, _digest(old, key)) for key, value in _differences(old, new)]


def _differences(old: Any, new: Any, key: Key = ()) -> Iterator[tuple[Key, Any]]:
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old | new:
            yield from _differences(old.get(name), new.get(name), (*key, name))
    elif old != new:
        yield key, new


def _at(fields: Any, key: Key) -> Any:
    for step in key:
        fields = None if fields is None else fields.get(step)
    return fields


def _digest(fields: Fields, key: Key) -> str:
    said = _at(fields, key)
    match key:
        case ("cameras", _) if said:  # A removed camera does not come back for a new password.
            said = parse_source(said["url"]).label
        case ("cameras", camera, name) if name in LOGIN:  # A login belongs to its URL.
            said = [said, _at(fields, ("cameras", camera, "url"))]
    return hashlib.sha256(msgspec.json.encode([key, said], order="sorted")).hexdigest()
