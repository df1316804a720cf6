"""What `svp run` was asked to do."""

import os
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

from nodes.config.checks import Misplaced, validate
from nodes.config.file import read_config
from nodes.config.model import DEFAULT_LISTEN, DEFAULT_PUBLISH, MAX_CAMERAS, Config
from nodes.machine import default_state_folder
from stream.errors import BadInput
from stream.names import distinct
from stream.source import is_on_disk, parse_source, split_name

TOKEN_VARIABLE = "SVP_ADMIN_TOKEN"


@dataclass(frozen=True, kw_only=True)
class Options:
    sources: list[str] = field(default_factory=list)
    config: Path | None = None
    out: Path | None = None
    labels: bool = False
    video: bool = False
    overwrite: bool = False
    state: Path | None = None
    listen: str | None = None
    publish: str | None = None
    cluster: str | None = None
    duration_seconds: float | None = None
    max_fps: float | None = None
    start: datetime | None = None
    backend: str = "auto"
    detector: str | None = None
    weights: Path | None = None
    fusion: bool = True
    detect_every_frame: bool = False
    adapt: bool | None = None
    """None: for live cameras, and not for files."""
    stoppable: bool = True
    """False within a command that has no use for half a run: a signal then ends the command."""

    def read(self) -> Config:
        """The file, if any, with the command line's sources and the environment's token added."""
        config = read_config(self.config) if self.config else Config()
        cameras = {name: {"url": url, "start": self.start} for name, url in self._named(config)}
        tokens = [token] if (token := os.environ.get(TOKEN_VARIABLE)) else []
        try:
            added = validate({"cameras": cameras, "access": {"admin_tokens": tokens}})
        except Misplaced as error:
            raise BadInput(str(error).replace("access.admin_tokens.0", TOKEN_VARIABLE)) from None
        admins = config.access.admin_tokens + added.access.admin_tokens
        access = config.access.model_copy(update={"admin_tokens": admins})
        files = {
            name: each.model_copy(update={"start": each.start or self.start})
            for name, each in config.files.items()
        }
        return config.model_copy(
            update={"cameras": config.cameras | files | added.cameras, "access": access}
        )

    def settled(self, config: Config) -> Options:
        """With the ports, the cluster and the state folder that `config`, or else a live run, implies."""
        live = config.is_live
        return replace(
            self,
            listen=self.listen or config.listen or (DEFAULT_LISTEN if live else None),
            publish=self.publish or config.publish or (DEFAULT_PUBLISH if live else None),
            cluster=config.cluster if self.cluster is None else self.cluster,
            state=self.state or config.state or (default_state_folder() if live else None),
        )

    def _named(self, config: Config) -> list[tuple[str, str]]:
        if len(config.cameras) + len(self.sources) > MAX_CAMERAS:
            raise BadInput(f"there are over {MAX_CAMERAS:,} cameras and files; make several runs")
        split = [split_name(argument) for argument in self.sources]
        named = [(name, url) for name, url in split if name]
        for name, url in named:
            if is_on_disk(whole := f"{name}={url}") and not is_on_disk(url):
                raise BadInput(f"{whole} is read as NAME=SOURCE; for the file, write ./{whole}")
        files, live = (
            [url for name, url in split if not name and parse_source(url).is_live == kind]
            for kind in (False, True)
        )
        if live and len(config.cameras) + sum(parse_source(url).is_live for _, url in split) > 1:
            raise BadInput(
                f"{parse_source(live[0])} needs a name, as there are several cameras: write NAME=URL"
            )
        named += [("camera", url) for url in live]
        taken = [*config.cameras, *(name for name, _ in named)]
        names = distinct([*taken, *(Path(url).stem or "video" for url in files)])
        for wanted, got in zip(taken, names, strict=False):
            if wanted != got:
                raise BadInput(f"two cameras are named {wanted!r}; give each a name of its own")
        return named + list(zip(names[len(taken) :], files, strict=True))
