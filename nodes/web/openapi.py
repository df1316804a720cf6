"""The OpenAPI description of a table of routes."""

import inspect
from importlib.metadata import version
from types import NoneType, UnionType
from typing import Any, get_args

import msgspec
from aiohttp import web
from pydantic import TypeAdapter

from nodes.config.checks import models_in
from nodes.web.routes import Route

REFERENCE = "#/components/schemas/{model}"


class Refusal(msgspec.Struct):
    error: str


class Description:
    def __init__(self, routes: list[Route]) -> None:
        self.schemas: dict[str, Any] = {}
        paths: dict[str, Any] = {}
        for route in routes:
            paths.setdefault(route.path, {})[route.method.lower()] = self._operation(route)
        self.document = {
            "openapi": "3.1.0",
            "info": {"title": "svp-stream", "version": version("svp-stream")},
            "paths": paths,
            "components": {
                "schemas": self.schemas,
                "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            },
        }

    def _operation(self, route: Route) -> dict[str, Any]:
        operation: dict[str, Any] = {
            "operationId": route.handler.__name__,
            "summary": inspect.getdoc(route.handler),
            "security": [{"token": [route.role]}] if route.role else [],
            "parameters": [],
            "responses": {"default": {"description": "A refusal", "content": self._json(Refusal)}},
        }
        for name, adapter in route.inputs.items():
            schema = self._filed(adapter.json_schema(ref_template=REFERENCE))
            if name == "body":
                content = {"application/json": {"schema": schema}}
                operation["requestBody"] = {"required": True, "content": content}
            elif name == "query":
                operation["parameters"] += [
                    {"name": key, "in": "query", "schema": each}
                    for key, each in schema["properties"].items()
                ]
            else:
                parameter = {"name": name, "in": "path", "required": True, "schema": schema}
                operation["parameters"].append(parameter)
        reply, content = route.types["return"], {media: {} for media in route.media}
        for kind in get_args(reply) if isinstance(reply, UnionType) else [reply]:
            if kind not in (NoneType, web.Response, web.StreamResponse):
                content |= self._json(kind)
        status = "204" if reply is NoneType else str(route.status)
        operation["responses"][status] = {"description": "Done", "content": content}
        return operation

    def _json(self, kind: Any) -> dict[str, Any]:
        if any(models_in(kind)):
            schema = TypeAdapter(kind).json_schema(ref_template=REFERENCE)
        else:
            schema = msgspec.json.schema(kind, ref_template=REFERENCE.format(model="{name}"))
        return {"application/json": {"schema": self._filed(schema)}}

    def _filed(self, schema: dict[str, Any]) -> dict[str, Any]:
        self.schemas |= schema.pop("$defs", {})
        return schema
