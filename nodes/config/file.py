"""Reading the configuration file, with errors that name the line."""

from pathlib import Path
from typing import Any

import yaml

from nodes.config.checks import Key, Misplaced, check_rules, validate
from nodes.config.model import Config
from stream.errors import BadInput, cause_of

MAX_BYTES, MAX_DEPTH, MAX_VALUES = 2 << 20, 12, 300_000


class Document:
    """YAML with every scalar left as text, so that `012345`, `no` and `18:00` mean what they say."""

    def __init__(self) -> None:
        self.lines: dict[Key, int] = {}
        self.glued: set[Key] = set()
        """Where a no-break space after a colon has made one text of a key and its value."""

    def plain(self, node: yaml.Node, key: Key = ()) -> Any:
        self.lines.setdefault(key, node.start_mark.line + 1)
        if len(key) > MAX_DEPTH:
            raise Misplaced(key[:2], f"it is nested more than {MAX_DEPTH} levels deep")
        if len(self.lines) > MAX_VALUES:
            raise Misplaced((), f"it has over {MAX_VALUES:,} values; draw with fewer points")
        if isinstance(node, yaml.SequenceNode):
            return [self.plain(item, (*key, index)) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, key)
        is_bare = isinstance(node, yaml.ScalarNode) and not node.style
        if not node.tag.startswith("tag:") or (
            is_bare and not node.value and "password" in key[-1:]
        ):
            # A password that starts with !, & or # would otherwise vanish without a word.
            raise Misplaced(
                key, "it has no value; put text that starts with !, & or # in single quotes"
            )
        if is_bare and ":\N{NO-BREAK SPACE}" in node.value:
            self.glued.add(key)
        return None if is_bare and node.value in ("", "~", "null") else node.value

    def _mapping(self, node: yaml.MappingNode, key: Key) -> dict[str, Any]:
        mapping = {}
        for name, value in node.value:
            if not isinstance(name, yaml.ScalarNode):
                raise Misplaced(key, "a key must be text")
            if node.flow_style and _is_stray(name, value):
                raise Misplaced(
                    key, "put a space after each colon, and text with a comma in single quotes"
                )
            inner = (*key, name.value)
            repeated, self.lines[inner] = inner in self.lines, name.start_mark.line + 1
            if repeated:
                raise Misplaced(inner, "it is given twice")
            mapping[name.value] = self.plain(value, inner)
        if not isinstance(shared := mapping.pop("<<", {}), dict):
            raise Misplaced((*key, "<<"), "it must name one anchor, as in <<: *usual")
        return shared | mapping

    def line_of(self, key: Key) -> int:
        return self.lines.get(key) or (self.line_of(key[:-1]) if key else 1)


def _is_stray(name: yaml.Node, value: yaml.Node) -> bool:
    """Text in braces with no colon of its own is a key to YAML. It may well be part of a secret."""
    start, end = name.end_mark, value.start_mark
    is_alias, between = end.index < start.index, str(start.buffer)[start.pointer : end.pointer]
    return value.value == "" and not is_alias and ":" not in between


def read_config(path: Path) -> Config:
    document = Document()
    try:
        with path.open("rb") as file:
            text = file.read(MAX_BYTES + 1)
        if len(text) > MAX_BYTES:
            raise BadInput(f"{path} is over {MAX_BYTES >> 20} MB, which no configuration needs")
        root = yaml.compose(text, yaml.BaseLoader)
        if root is None or (fields := document.plain(root)) is None:
            raise BadInput(f"{path} is empty, as after a failed copy; write {{}} if you mean it")
        config = validate(fields, path.parent)
        check_rules(config)
    except OSError as error:
        raise BadInput(f"cannot read {path}: {cause_of(error)}") from error
    except yaml.MarkedYAMLError as error:
        # Its own text quotes the line, which may hold a password.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cure = "replace tabs and no-break spaces, and put special characters in single quotes"
        raise BadInput(f"{path}, line {line}: this is not valid YAML; {cure}") from None
    except yaml.YAMLError:
        raise BadInput(f"{path} is not text in UTF-8 or UTF-16; save it as UTF-8") from None
    except RecursionError:
        raise BadInput(f"{path} is nested more than {MAX_DEPTH} levels deep") from None
    except Misplaced as error:
        hint = "; replace the no-break space after its colon" * (error.key in document.glued)
        raise BadInput(f"{path}, line {document.line_of(error.key)}: {error}{hint}") from None
    return config
