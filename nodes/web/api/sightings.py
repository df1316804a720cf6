"""Searching, holding, exporting and deleting sightings. The store logs who did it."""

from tempfile import TemporaryFile
from typing import IO, Annotated, Literal

from aiohttp import web
from msgspec.structs import replace
from pydantic import Field, StrictBool
from pydantic.json_schema import SkipJsonSchema

from nodes.sightings import formats
from nodes.sightings.query import Answer, Deleted, Query
from nodes.web.access import Caller
from nodes.web.routes import Routes
from nodes.web.service import Service
from stream.errors import BadInput

routes = Routes()

Id = Annotated[int, Field(ge=0, lt=1 << 63)]


class Search(Query):
    format: Annotated[Literal["json", "csv", "sheet"], Field(exclude=True)] = "json"
    """A sheet is a JPEG of the thumbnails."""


class Filters(Query):
    """For what takes all that match."""

    limit: Annotated[int, Query.model_fields["limit"], SkipJsonSchema()]
    offset: Annotated[int, Query.model_fields["offset"], SkipJsonSchema()]


def _download(body: bytes | IO[bytes], media: str, name: str) -> web.Response:
    headers = {"Content-Type": media, "Content-Disposition": f'attachment; filename="{name}"'}
    return web.Response(body=body, headers=headers)


@routes.add("GET", "/api/sightings", "view", media=("text/csv", "image/jpeg"))
def search_sightings(service: Service, caller: Caller, query: Search) -> Answer | web.Response:
    """The sightings that match, newest first."""
    answer = service.store.search(query, caller.name)
    if query.format == "csv":
        table = formats.csv_file(answer.sightings)
        return _download(table, "text/csv; charset=utf-8", "sightings.csv")
    if query.format == "sheet":
        sheet = formats.sheet_file(answer.sightings, service.store.thumbnail)
        return _download(sheet, "image/jpeg", "sightings.jpg")
    return answer


@routes.add("GET", "/api/sightings/export", "admin", media=("application/zip",))
def export_sightings(
    service: Service, request: web.Request, caller: Caller, query: Filters
) -> web.Response:
    """All that match, with their thumbnails, and notes on what the filters could not see."""
    file = TemporaryFile(dir=service.store.state)  # noqa: SIM115 (the reply closes it)
    service.store.export(query, file, caller.name, lambda: request.transport is not None)
    file.seek(0)
    return _download(file, "application/zip", "sightings.zip")


@routes.add("DELETE", "/api/sightings", "admin")
def delete_sightings(service: Service, caller: Caller, query: Filters) -> Deleted:
    """Delete all that match and are not held. It needs at least one filter."""
    if query.model_fields_set & {"limit", "offset"}:
        raise BadInput("a deletion takes all that match; leave out limit and offset")
    doubts = service.store.doubts(query)
    return replace(service.store.delete(query, caller.name), doubts=doubts)


@routes.add("DELETE", "/api/sightings/{id}", "admin")
def delete_sighting(service: Service, caller: Caller, id: Id) -> Deleted:
    """Delete one sighting, unless it is held."""
    outcome = service.store.delete([id], caller.name)
    if not outcome.deleted + outcome.held:
        raise web.HTTPNotFound(text="no such sighting; it may have expired")
    return outcome


@routes.add("GET", "/api/sightings/{id}/thumbnail", "view", media=("image/jpeg",))
def show_thumbnail(service: Service, id: Id) -> web.Response:
    """A sighting's best picture."""
    if (jpeg := service.store.thumbnail(id)) is None:
        raise web.HTTPNotFound(text="no such thumbnail")
    return web.Response(body=jpeg, content_type="image/jpeg")


@routes.add("PUT", "/api/sightings/{id}/held", "admin")
def hold_sighting(service: Service, caller: Caller, id: Id, body: StrictBool) -> None:
    """Keep a sighting from retention and deletion, or release it."""
    if not service.store.hold([id], caller.name, held=body):
        raise web.HTTPNotFound(text="no such sighting; it may have expired")
