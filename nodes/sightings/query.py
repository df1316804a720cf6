"""What can be asked of the sightings, and what comes back."""

from datetime import UTC, datetime
from typing import Annotated, Any, Self

from msgspec import Struct
from pydantic import Field, ValidationInfo, WithJsonSchema, field_validator, model_validator

from engines.colours import Colour
from nodes.config.model import Name, Section
from nodes.sightings.times import parse_time

SCHEMA = 1
MAX_LIMIT, MAX_OFFSET = 100_000, 100_000

When = Annotated[datetime, WithJsonSchema({"type": "string", "examples": ["2h"]})]


class Query(Section):
    """Every filter that is given must hold. It can be made from text: `Query.model_validate`."""

    camera: Name | None = None
    """Seen by this camera."""
    zone: Name | None = None
    """Stood in a zone of this name at some time."""
    since: When | None = None
    """In view at or after this time: ISO 8601, 08:00, today, yesterday, or an age such as 2h."""
    until: When | None = None
    """In view at or before this time. A bare day counts in full."""
    upper: Colour | None = None
    """The colour of the top, or of a dress."""
    lower: Colour | None = None
    """The colour of the trousers, skirt or dress."""
    bag: bool | None = None
    """Whether a bag is carried."""
    held: bool = False
    """Only sightings that are on hold."""
    limit: int = Field(default=100, ge=1, le=MAX_LIMIT)
    """The most that a search returns, newest first. Holds, exports and deletions take all."""
    offset: int = Field(default=0, ge=0, le=MAX_OFFSET)
    """How many of the newest a search skips."""

    @property
    def filters(self) -> dict[str, Any]:
        """Those that are given, as JSON values."""
        return self.model_dump(mode="json", exclude_defaults=True, exclude={"limit", "offset"})

    @field_validator("upper", "lower", mode="before")
    @classmethod
    def _spell(cls, colour: Any) -> Any:
        return colour.strip().lower().replace("gray", "grey") if isinstance(colour, str) else colour

    @field_validator("since", "until", mode="before")
    @classmethod
    def _read_time(cls, text: Any, info: ValidationInfo) -> Any:
        if not isinstance(text, str):
            return text
        return parse_time(text, datetime.now(UTC), end_of_day=info.field_name == "until")

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.since and self.until and self.since.timestamp() > self.until.timestamp():
            raise ValueError("since is later than until; swap them, or give each its date")
        return self


class Sighting(Struct, kw_only=True):
    """One track. Whatever is None about its clothes is unknown."""

    schema: int = SCHEMA
    id: int = 0
    """Never used twice in one state folder."""
    camera: str
    track: int
    time: datetime | None
    """When it was first seen. A file has no times unless it was told its start."""
    end_time: datetime | None
    pts_seconds: float
    end_pts_seconds: float
    zones: list[str] = []
    upper: str | None = None
    lower: str | None = None
    bag: bool | None = None
    dress: bool | None = None
    open: bool = False
    """The person is still in view."""
    held: bool = False
    has_thumbnail: bool = False
    recorder_url: str | None = None


class Outage(Struct):
    """A time when nobody could have been seen."""

    camera: str | None
    """None is every camera."""
    time: datetime
    end_time: datetime
    reason: str


class Answer(Struct, kw_only=True):
    sightings: list[Sighting]
    total: int
    """How many match, beyond the limit too."""
    unknown: int
    """How many more might match, had what was asked about their clothes been known. If nothing
    was asked about clothes: how many of the matches have an unknown colour."""
    outages: list[Outage]
    """The latest, newest first."""
    doubts: list[str]
    """Why the filters may select less than was meant, as sentences."""
    notes: list[str]
    """All that a reader should know besides the sightings, as sentences."""


class Deleted(Struct, omit_defaults=True):
    deleted: int
    held: int
    """These matched too, and stay."""
    doubts: list[str] = []
    """Why the filters may have selected less than was meant."""
