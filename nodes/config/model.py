"""The one strict model of the configuration. docs/configuration.md follows from it."""

import os
import re
from contextlib import suppress
from datetime import time
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args
from unicodedata import normalize
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    ValidationInfo,
    WithJsonSchema,
    field_validator,
    model_validator,
)

from engines.colours import Colour
from nodes.config.defaults import DETECTOR_SIZE, RETENTION_DAYS, RETENTION_GIGABYTES, THRESHOLD
from stream.errors import BadInput, cause_of
from stream.names import escaped
from stream.source import Source, parse_source

MAX_CAMERAS = 1000
DEFAULT_LISTEN, DEFAULT_PUBLISH = "127.0.0.1:9780", "tcp://127.0.0.1:9781"


def _check_name(name: str, info: ValidationInfo) -> str:
    if (
        not name.strip()
        or len(escaped(name).encode(errors="replace")) > 200
        or re.search("[\ud800-\udfff]", name)
    ):
        raise ValueError("a name is 1 to 200 bytes of text")
    # In a file, text pasted from elsewhere may spell an accent or a space in another way.
    return normalize("NFC", name).replace("\N{NO-BREAK SPACE}", " ") if info.context else name


def _beside_file(path: Path, info: ValidationInfo) -> Path:
    try:
        return Path((info.context or {}).get("folder", ""), path.expanduser())
    except RuntimeError:
        raise ValueError(f"{path.parts[0]} is nobody's home folder; write the path out") from None


def _is_file(url: str) -> bool:
    try:
        return parse_source(url).kind == "file"
    except BadInput as error:
        raise ValueError(str(error)) from error


def _read_secret(value: Any, info: ValidationInfo) -> Any:
    """Only the configuration file may point at the environment or at a file. The API may not."""
    if not isinstance(value, dict):
        return value
    match list(value.items()) if info.context else None:
        case [("env", str(name))]:
            if name not in os.environ:
                raise ValueError(f"the environment variable {name} is not set")
            return os.environ[name]
        case [("file", str(name))]:
            try:
                return _beside_file(Path(name), info).read_text("utf-8-sig").rstrip("\r\n")
            except OSError as error:
                raise ValueError(f"cannot read {name}: {cause_of(error)}") from error
            except UnicodeError:
                raise ValueError(f"{name} is not text in UTF-8") from None
    raise ValueError("a secret is text or, in the configuration file, {env: NAME} or {file: PATH}")


def _check_web_url(url: str | SecretStr) -> str | SecretStr:
    if not re.match(r"https?://[^/\s]", url if isinstance(url, str) else url.get_secret_value()):
        raise ValueError("it must start with http:// or https://")
    return url


def _check_address(url: SecretStr) -> SecretStr:
    with suppress(ValueError):  # Its text quotes the URL.
        address = urlsplit(url.get_secret_value())
        if address.hostname and address.port != 0 and "@" not in address.fragment:
            return url
    raise ValueError("it has no valid host and port; percent-encode any password in it")


def _check_host(host: str) -> str:
    """A URL would never connect or match, and its password would be logged."""
    if not re.fullmatch(r"[\w.-]+|[\da-fA-F.]*(:[\da-fA-F.]*){2,}(%\w+)?", host):
        raise ValueError("give only a host's name or address, without a scheme, user or port")
    return host


def _check_line(ends: tuple[Any, Any]) -> tuple[Any, Any]:
    if ends[0] == ends[1]:
        raise ValueError("a line needs two different points")
    return ends


def _check_token(token: SecretStr) -> SecretStr:
    if not re.fullmatch(r"[!-~]{16,512}", token.get_secret_value()):
        raise ValueError("a token is 16 to 512 ASCII characters, without spaces")
    return token


def _check_curve_key(key: str | SecretStr) -> str | SecretStr:
    text = key if isinstance(key, str) else key.get_secret_value()
    if not re.fullmatch(r"[\w.:+=^!/*?&<>()\[\]{}@%$#-]{40}", text, re.ASCII):
        raise ValueError("a CURVE key is 40 characters of Z85; put it in single quotes")
    return key


def _refuse_number(moment: Any) -> Any:
    """Pydantic would take 202701020800 for Unix time."""
    if re.fullmatch(r"[+-]?[\d.]+", str(moment)):
        raise ValueError("write it like 2027-01-02T08:00:00Z")
    return moment


def _wrap_midnight(text: Any) -> Any:
    return "00:00" if text == "24:00" else text


def _check_local_time(moment: time) -> time:
    if moment.tzinfo:
        raise ValueError("write it without an offset, as in 18:00, and set timezone")
    return moment


type Name = Annotated[str, AfterValidator(_check_name)]
type Host = Annotated[str, AfterValidator(_check_host)]
type Secret = Annotated[SecretStr, BeforeValidator(_read_secret)]
type Token = Annotated[Secret, AfterValidator(_check_token)]
type LocalPath = Annotated[Path, AfterValidator(_beside_file)]
type Unit = Annotated[float, Field(ge=0, le=1)]
type Point = tuple[Unit, Unit]
type Polygon = Annotated[list[Point], Field(min_length=3, max_length=200)]
type Line = Annotated[tuple[Point, Point], AfterValidator(_check_line)]
type LocalTime = Annotated[
    time,
    BeforeValidator(lambda text: f"0{text}" if re.match(r"\d:", str(text)) else text),
    AfterValidator(_check_local_time),
    WithJsonSchema({"type": "string", "examples": ["18:00"]}),
]
type Day = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
DAYS: tuple[Day, ...] = get_args(Day.__value__)
type Role = Literal["admin", "view", "metrics"]
ROLES: tuple[Role, ...] = ("admin", "view", "metrics")
"""Each may do what those after it may."""


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        use_attribute_docstrings=True,
        hide_input_in_errors=True,
        allow_inf_nan=False,
    )

    @model_validator(mode="before")
    @classmethod
    def _skip_empty(cls, fields: Any, info: ValidationInfo) -> Any:
        """In the file, a known key with nothing after it gets its default."""
        if not (info.context and isinstance(fields, dict)):
            return fields
        return {k: v for k, v in fields.items() if v is not None or k not in cls.model_fields}


class Settings(Section):
    """What a camera is set to, apart from where it is. None of this is secret."""

    max_fps: float | None = Field(default=None, gt=0)
    """The most frames a second that a live camera is parsed at."""
    detector_size: int = Field(default=DETECTOR_SIZE, ge=128, le=2048)
    """The detector's input has the picture's shape, and the area of a 4:3 picture this wide."""
    threshold: float = Field(default=THRESHOLD, ge=0.05, le=1)
    """The score that a detection needs to start a track."""
    redact: Literal["none", "heads", "people"] = "none"
    """What is blurred in every picture that is shown or stored."""
    thumbnails: Literal["blurred", "clear", "none"] = "blurred"
    """Whether a sighting's stored picture is blurred but for the clothes, or is not stored."""
    recorder_url: Annotated[str, AfterValidator(_check_web_url)] | None = None
    """A link to the site's recorder, with {camera}, {start}, {end}, {start_iso} and {end_iso}."""
    zones: dict[Name, Polygon] = Field(default={}, max_length=100)
    """Polygons of [x, y] points, from 0 to 1 across and down the picture."""
    lines: dict[Name, Line] = Field(default={}, max_length=100)
    """Lines to count crossings of, each from its first point to its second."""
    debounce_seconds: float = Field(default=0.5, ge=0, le=60)
    """How long feet must stay in or out of a zone, or over a line, for it to count."""
    ignore: list[Polygon] = Field(default=[], max_length=100)
    """Polygons in which nobody who stands there is reported."""
    check_certificate: bool = True
    """Refuse an rtsps or https camera whose certificate is not trusted, such as one it signed itself."""


class Camera(Settings):
    url: Secret
    """An RTSP or HTTP URL, a webcam, or a file."""
    user: Secret | None = None
    """Replaces the URL's own user."""
    password: Secret | None = None
    """Replaces the URL's own password. It needs no encoding."""
    loop: bool = False
    """Play a file for ever at its own pace, as a camera."""
    start: Annotated[AwareDatetime, BeforeValidator(_refuse_number)] | None = None
    """When a file's first frame was shot, with a UTC offset."""

    @property
    def source(self) -> Source:
        user, password = (each and each.get_secret_value() for each in (self.user, self.password))
        source = parse_source(self.url.get_secret_value(), user or None, password or None)
        kind = "loop" if self.loop and not source.is_live else source.kind
        return Source(kind, source.location, source.label, self.check_certificate)

    @model_validator(mode="before")
    @classmethod
    def _find_file(cls, fields: Any, info: ValidationInfo) -> Any:
        """A file's path counts from the configuration file's folder."""
        url = fields.get("url") if isinstance(fields, dict) else None
        if info.context and isinstance(url, str) and _is_file(url):
            return {**fields, "url": str(_beside_file(Path(url), info))}
        return fields

    @model_validator(mode="after")
    def _check(self) -> Self:
        try:
            _ = self.source
        except BadInput as error:
            raise ValueError(str(error)) from error
        if shared := self.zones.keys() & self.lines.keys():
            raise ValueError(f"{min(shared)!r} names both a zone and a line")
        return self


class Clothing(Section):
    upper: Colour | None = None
    """The colour of the top, or of a dress."""
    lower: Colour | None = None
    """The colour of the trousers, skirt or dress."""
    bag: bool | None = None
    """Whether a bag is carried."""


class Hours(Section):
    days: list[Day] = Field(default=list(DAYS), min_length=1)
    """The days on which the span starts."""
    start: LocalTime = time(0)
    """Local time, such as 18:00."""
    end: Annotated[LocalTime, BeforeValidator(_wrap_midnight)] = time(0)
    """If it is not after the start, the span ends on the next day."""


class Rule(Section):
    camera: Name
    """The camera that it watches."""
    event: Literal["enter", "leave", "dwell", "cross", "count"]
    """What sets it off."""
    place: Name
    """One of the camera's zones or, for cross, lines."""
    seconds: float = Field(default=30, gt=0)
    """For dwell: how long someone must stay."""
    at_least: int = Field(default=1, ge=1)
    """For count: how many people must be in the zone."""
    direction: Literal["left", "right"] | None = None
    """For cross: the side that is walked to, looking from the line's first point to its second."""
    wearing: Clothing | None = None
    """It holds only for people of whom all of this is true."""
    not_wearing: Clothing | None = None
    """It holds only for people of whom some of this is false."""
    if_unknown: Literal["report", "ignore"] = "report"
    """What to do when the clothes cannot be told. A report says that they are unknown."""
    cooldown_seconds: float = Field(default=0, ge=0)
    """How long it stays quiet after going off."""
    schedule: list[Hours] = Field(default=[], max_length=50)
    """When it is active. Empty means always."""
    armed: bool = True
    """A rule that is not armed stays quiet."""

    @model_validator(mode="after")
    def _check(self, info: ValidationInfo) -> Self:
        """Only in the file: the API's replies hold every key, and may be sent back."""
        for key, event in {"seconds": "dwell", "at_least": "count", "direction": "cross"}.items():
            if info.context and key in self.model_fields_set and self.event != event:
                raise ValueError(f"{key} is only for the event {event}; remove it, or use that")
        return self


class Mqtt(Section):
    host: Host
    """The broker."""
    port: int | None = Field(default=None, gt=0, lt=65536)
    """The broker's port. The default is 1883, or 8883 with TLS."""
    user: Secret | None = None
    """The user at the broker."""
    password: Secret | None = None
    """That user's password."""
    tls: bool = False
    """Connect with TLS, trusting the system's authorities."""
    prefix: str = Field(default="svp", min_length=1)
    """The first level of every topic."""
    home_assistant: bool = True
    """Announce zones, lines and rules to Home Assistant."""

    @property
    def address(self) -> tuple[str, int]:
        return self.host, self.port or (8883 if self.tls else 1883)

    @field_validator("prefix")
    @classmethod
    def _is_topic(cls, prefix: str) -> str:
        if re.search(r"[#+\x00-\x1f\x7f-\x9f]", prefix):
            raise ValueError("a topic cannot hold #, + or a control character such as a tab")
        return prefix

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.password and not self.user:
            raise ValueError("MQTT sends no password without a user; add user")
        return self


class Webhook(Section):
    url: Annotated[Secret, AfterValidator(_check_web_url), AfterValidator(_check_address)]
    """Where each event is posted, as JSON."""
    rules_only: bool = True
    """Post only the events of rules, and not every enter, leave and crossing."""


class Outputs(Section):
    mqtt: Mqtt | None = None
    """A broker to publish events to."""
    webhooks: dict[Name, Webhook] = Field(default={}, max_length=20)
    """Receivers of events, by name."""


class RetentionPolicy(Section):
    days: float = Field(default=RETENTION_DAYS, gt=0)
    """How long sightings and the segments under --out are kept."""
    gigabytes: float = Field(default=RETENTION_GIGABYTES, gt=0)
    """The most that each of the two may take. The oldest go first."""


class Adaptation(Section):
    device: str | None = Field(default=None, pattern=r"^(cpu|cuda:\d{1,2})$")
    """cpu, or a side GPU such as cuda:1, which then serves no camera. By default it shares one."""
    cpu_share: float = Field(default=0.15, gt=0, le=1)
    """Of one core's time, for all live cameras together. A side GPU and files are not limited."""
    teacher: bool = True
    """Download facebook/detr-resnet-50 to teach the detector. Without it only the parser adapts."""


class Tls(Section):
    certificate: LocalPath
    """A PEM file with the certificate and its chain."""
    key: LocalPath
    """A PEM file with its private key."""


class Curve(Section):
    secret_key: Annotated[Secret, AfterValidator(_check_curve_key)]
    """The feed's own secret key, 40 characters of Z85."""
    clients: list[Annotated[str, AfterValidator(_check_curve_key)]] = Field(min_length=1)
    """The public keys of the subscribers that may connect."""


class Access(Section):
    admin_tokens: list[Token] = []
    """Tokens that may do everything."""
    view_tokens: list[Token] = []
    """Tokens that may watch, search and scrape."""
    metrics_tokens: list[Token] = []
    """Tokens that may only scrape."""
    hosts: list[Host] = []
    """Host names, besides loopback's and IP addresses, that the console is reached by."""
    tls: Tls | None = None
    """Serve HTTPS."""
    curve: Curve | None = None
    """Encrypt the ZeroMQ feed and admit only known subscribers."""

    @property
    def tokens(self) -> list[tuple[Role, str]]:
        """The most powerful first."""
        return [
            (role, token.get_secret_value())
            for role in ROLES
            for token in getattr(self, f"{role}_tokens")
        ]


class Config(Section):
    listen: str | None = None
    """As --listen, which overrides it."""
    publish: str | None = None
    """As --publish, which overrides it."""
    state: LocalPath | None = None
    """As --state, which overrides it."""
    cluster: str | None = None
    """As --cluster, which overrides it."""
    timezone: ZoneInfo | None = None
    """For rules' schedules, such as Europe/Oslo. The default is the machine's."""
    cameras: dict[Name, Camera] = Field(default={}, max_length=MAX_CAMERAS)
    """By name. Heads and sightings are stored under the name."""
    rules: dict[Name, Rule] = Field(default={}, max_length=10 * MAX_CAMERAS)
    """By name."""
    outputs: Outputs = Outputs()
    """Where events go, besides the ZeroMQ feed."""
    retention: RetentionPolicy | None = None
    """It is stored with the state, and holds until it is given again."""
    adaptation: Adaptation = Adaptation()
    """How AdaptNet is run."""
    access: Access = Access()
    """Needed to listen or publish on any address but loopback."""

    @property
    def files(self) -> dict[str, Camera]:
        """The cameras that are recordings, which are read once."""
        return {name: each for name, each in self.cameras.items() if not each.source.is_live}

    @property
    def is_live(self) -> bool:
        """A run with no camera yet waits for one."""
        return not self.cameras or len(self.files) < len(self.cameras)
