"""Puts the routes and the console behind one gate."""

import logging
from functools import cache, partial
from pathlib import Path
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

from nodes.events.hub import Events
from nodes.site import Site
from nodes.supervisor.loop import Supervisor
from nodes.web.access import check_site, identify
from nodes.web.api import adaptation, cameras, places, rules, session, sightings, status
from nodes.web.openapi import Description, Refusal
from nodes.web.previews import Previews
from nodes.web.routes import Route, Routes, as_json
from nodes.web.service import Service
from stream.errors import BadInput, Failure, cause_of

log = logging.getLogger(__name__)

CONSOLE = Path(__file__).with_name("console")
MAX_BODY_BYTES = 1 << 20
PROBES = ("/healthz", "/readyz")
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self' blob: data:; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}

ROUTES = Routes(
    route
    for subject in (status, session, cameras, places, rules, adaptation, sightings)
    for route in subject.routes
)


@ROUTES.add("GET", "/api/openapi.json", None)
async def describe_api() -> dict[str, Any]:
    """This description."""
    return _description().document


@cache
def _description() -> Description:
    return Description(ROUTES)


def application(site: Site, supervisor: Supervisor, events: Events | None) -> web.Application:
    service = Service(site, supervisor, Previews(supervisor), events)
    supervisor.observers.append(service.previews)

    @web.middleware
    async def gate(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            if request.path not in PROBES:
                check_site(request, site.config.access)
            return await handler(request)
        except Exception as error:
            return _refuse(error)

    app = web.Application(middlewares=[gate], client_max_size=MAX_BODY_BYTES)
    app.on_response_prepare.append(_add_headers)
    for route in ROUTES:
        # aiohttp's own pattern would refuse a name with a brace in it.
        path = route.path.replace("}", ":[^/]+}")
        app.router.add_route(route.method, path, partial(_answer, service, route))
        if path in PROBES:  # Some load balancers ask so.
            app.router.add_head(path, partial(_answer, service, route))
    for file in filter(Path.is_file, CONSOLE.rglob("*")):
        app.router.add_get(f"/{file.relative_to(CONSOLE)}", partial(_send_file, file))
    app.router.add_get("/", partial(_send_file, CONSOLE / "index.html"))
    return app


async def _answer(service: Service, route: Route, request: web.Request) -> web.StreamResponse:
    caller = identify(request, service.site.config.access)
    if route.role and not caller.role:
        raise web.HTTPUnauthorized(text="this needs a token; send Authorization: Bearer TOKEN")
    if route.role and not caller.may(route.role):
        raise web.HTTPForbidden(text=f"this needs a token with the role {route.role}")
    return await route.answer(request, service=service, caller=caller)


async def _send_file(file: Path, _: web.Request) -> web.FileResponse:
    return web.FileResponse(file)


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    for name, value in HEADERS.items():
        response.headers.setdefault(name, value)


def _refuse(error: Exception) -> web.Response:
    match error:
        case web.HTTPException():
            code, text = error.status, error.text or error.reason
        case web.RequestPayloadError() | ConnectionError():
            code, text = 400, "the body is cut short or wrongly encoded"
        case BadInput():
            code, text = 400, str(error)
        case Failure():
            code, text = 503, str(error)
        case OSError():
            code, text = 503, f"cannot use the state folder: {cause_of(error)}"
        case _:
            log.error("A request failed", exc_info=error)
            code, text = 500, "the request failed; see the service's log"
    response = as_json(Refusal(text), code)
    if code == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response
