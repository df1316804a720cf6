"""The configuration that is running: the file, with the API's edits on top."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from operator import attrgetter
from pathlib import Path

from nodes.config.checks import Misplaced, check_rules
from nodes.config.edits import (
    Edit,
    Fields,
    edits_between,
    fields_of,
    merge,
    outlasting,
    put,
    with_fields,
)
from nodes.config.exposure import check_listen
from nodes.config.model import Config
from nodes.config.options import Options
from nodes.state.folder import Stored
from nodes.state.heads import history_of
from stream.errors import BadInput
from stream.recording import probe

log = logging.getLogger(__name__)

READ_AT_START = (
    "listen",
    "publish",
    "state",
    "cluster",
    "access.tls",
    "access.curve",
    "adaptation",
)


class Site:
    """Any thread may read `config` and make changes. A change that fails changes nothing."""

    def __init__(self, options: Options, file: Config, state: Path) -> None:
        self.options, self.state, self.turn = options, state, threading.Lock()
        self.first = self.file = self.config = file
        self.edits = Stored[list[Edit]](state / "edits.json", list[Edit], [])
        self.on_change: Callable[[Config], object] = lambda config: None
        self.on_reload: Callable[[Config], object] = lambda file: None
        """It may refuse the file."""
        self.set_aside: list[Edit] = []
        """A run without the file says nothing about the file, and so must keep the edits of it."""
        self.was_refused = False
        """Of the last reload that nobody waited for."""
        if file.is_live:
            self.config, kept = merge(file, self.edits.value)
            if options.config:
                self._store(kept, set_aside=[])
            else:
                overtaken = (edit for edit in self.edits.value if edit not in kept)
                self.set_aside = [edit for edit in overtaken if not edit.is_addition]

    @property
    def needs_restart(self) -> list[str]:
        return [
            key
            for key in READ_AT_START
            if attrgetter(key)(self.file) != attrgetter(key)(self.first)
        ]

    def reload(self) -> None:
        with self.turn:
            file = self.options.read()
            check_listen(self.options.listen, file.access)
            for name, camera in file.cameras.items():
                if camera.source.kind == "loop" and camera != self.file.cameras.get(name):
                    probe(Path(camera.source.location))
            self.on_reload(file)
            config, kept = merge(file, self.edits.value)
            self._adopt(config, kept if self.options.config else self.edits.value, self.set_aside)
            self.file, self.was_refused = file, False
        log.info("The configuration is reloaded")
        if self.needs_restart:
            log.warning("Changes to %s need a restart", ", ".join(self.needs_restart))

    def reload_soon(self) -> None:
        """For a signal handler, which must not wait and has nobody to raise to."""

        def reload() -> None:
            try:
                self.reload()
            except (BadInput, OSError) as error:
                self.was_refused = True
                log.error("%s; the running configuration stays", error)

        threading.Thread(target=reload, name="reload", daemon=True).start()

    @contextmanager
    def editing(self) -> Iterator[Fields]:
        """Lends the cameras and rules as plain values. What is done to them is checked and kept."""
        with self.turn:
            yield (fields := fields_of(self.config))
            try:
                wanted = with_fields(self.config, fields)
                check_rules(wanted)
            except Misplaced as fault:
                raise BadInput(str(fault)) from None
            edits = edits_between(self.file, self.config, wanted, self.edits.value)
            # Merging brings back a rule that was waiting for its zone.
            self._adopt(merge(self.file, edits)[0], edits, self.set_aside)

    def arm(self, orders: dict[str, bool]) -> None:
        with self.editing() as fields:
            for rule, armed in orders.items():
                put(fields, ("rules", rule, "armed"), armed)
        for rule, armed in orders.items():
            log.info("The rule %r is %s", rule, "armed" if armed else "disarmed")

    def forget_edits(self) -> None:
        with self.turn:
            self._adopt(self.file, [], set_aside=[])

    def _adopt(self, config: Config, edits: list[Edit], set_aside: list[Edit]) -> None:
        if not self.first.is_live or config.files != self.config.files:
            raise BadInput("a file is read once, as it was set at the start; run svp again instead")
        for camera in config.cameras.keys() - self.config.cameras.keys():
            history_of(self.state, camera)  # A damaged one must refuse the change, not halt it.
        self._store(edits, set_aside)
        self.on_change(config)
        self.config = config

    def _store(self, edits: list[Edit], set_aside: list[Edit]) -> None:
        if set_aside:
            new = [edit for edit in edits if edit not in self.edits.value]
            set_aside = outlasting(set_aside, new)
        self.edits.change([edit for edit in set_aside if edit not in edits] + edits)
        self.set_aside = set_aside
