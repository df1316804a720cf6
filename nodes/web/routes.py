"""A route is a typed function. Its checks and its OpenAPI description both follow from its types."""

import asyncio
import inspect
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, get_type_hints

import msgspec
from aiohttp import web
from pydantic import TypeAdapter, ValidationError

from nodes.config.checks import explain, nearest
from nodes.config.model import Role
from nodes.futures import settle
from stream.errors import BadInput

BODY_SECONDS = 30

threads = threading.BoundedSemaphore(64)


@dataclass(frozen=True)
class Route:
    """Its handler's parameters are filled by name: `body`, `query`, and the names in the path.

    It may also take `service`, `request` and `caller`. Unless it is async, it gets a thread.
    """

    method: str
    path: str
    role: Role | None
    handler: Callable[..., Any]
    status: int
    media: tuple[str, ...]
    """What it replies with, besides the JSON that its return type describes."""

    @cached_property
    def types(self) -> dict[str, Any]:
        return get_type_hints(self.handler, include_extras=True)

    @cached_property
    def inputs(self) -> dict[str, TypeAdapter[Any]]:
        return {
            name: TypeAdapter(kind)
            for name, kind in self.types.items()
            if name in ("body", "query") or f"{{{name}}}" in self.path
        }

    async def answer(self, request: web.Request, **given: Any) -> web.StreamResponse:
        given |= {"request": request} | await self._read(request)
        call = partial(self.handler, **{name: given[name] for name in given.keys() & self.types})
        reply = await (call() if inspect.iscoroutinefunction(self.handler) else _in_thread(call))
        if reply is None:
            return web.Response(status=204)
        return reply if isinstance(reply, web.StreamResponse) else as_json(reply, self.status)

    async def _read(self, request: web.Request) -> dict[str, Any]:
        if len(request.query) > len(set(request.query)):
            raise BadInput("the query gives a key twice; give each once")
        # A form sends its empty fields too. But an empty filter must never widen a deletion.
        query = {key: text for key, text in request.query.items() if text or self.method != "GET"}
        texts, values = {"query": query, **request.match_info}, {}
        for name, adapter in self.inputs.items():
            try:
                values[name] = (
                    adapter.validate_json(await asyncio.wait_for(request.read(), BODY_SECONDS))
                    if name == "body"
                    else adapter.validate_python(texts[name])
                )
            except TimeoutError:
                raise web.HTTPRequestTimeout(text="the body did not arrive") from None
            except ValidationError as error:
                fault = explain(error, self.types[name])
                raise BadInput(str(fault).replace("the top level", f"the {name}", 1)) from None
        return values


class Routes(list[Route]):
    def add[F: Callable[..., Any]](
        self,
        method: str,
        path: str,
        role: Role | None,
        *,
        status: int = 200,
        media: tuple[str, ...] = (),
    ) -> Callable[[F], F]:
        def register(handler: F) -> F:
            self.append(Route(method, path, role, handler, status, media))
            return handler

        return register


def as_json(value: Any, status: int = 200) -> web.Response:
    body = msgspec.json.encode(value, enc_hook=lambda model: model.model_dump(mode="json"))
    return web.Response(status=status, body=body, content_type="application/json")


def find[T](things: Mapping[str, T], name: str, kind: str) -> T:
    if name not in things:
        raise web.HTTPNotFound(text=f"no such {kind}; {nearest(name, list(things))}")
    return things[name]


async def _in_thread[T](action: Callable[[], T]) -> T:
    """A daemon thread, unlike an executor's, cannot hold up the service's stop."""
    if not threads.acquire(blocking=False):
        raise web.HTTPServiceUnavailable(text="too many requests are under way; try again")
    future: Future[T] = Future()
    future.add_done_callback(lambda _: threads.release())
    threading.Thread(target=settle, args=(future, action), name="request", daemon=True).start()
    return await asyncio.wrap_future(future)
