"""The JSON API's OpenAPI document, made from its routes and their annotations."""

from dataclasses import dataclass, field
from typing import Any, get_type_hints

from pydantic import TypeAdapter

from waitpoint._core.loading import load
from waitpoint._kit import Kit
from waitpoint._layout import ROUTES
from waitpoint_functions import json_api
from waitpoint_functions.web import Request, Response, json_response


@dataclass
class Fault:
    code: str
    message: str
    fields: dict[str, str] = field(default_factory=dict)


@dataclass
class Error:
    error: Fault


def serve(kit: Kit, request: Request) -> Response:
    return json_response(document(kit.settings.url))


def document(url: str) -> dict[str, Any]:
    routes = [r for r in ROUTES.values() if r.handler.startswith(f"{json_api.__name__}:")]
    hints = {route: get_type_hints(load(route.handler)) for route in routes}
    types = dict.fromkeys(
        h[part] for h in hints.values() for part in ("body", "return") if part in h
    )
    found, shared = TypeAdapter.json_schemas(
        [(each, "validation", TypeAdapter(each)) for each in (*types, Error)],
        ref_template="#/components/schemas/{model}",
    )

    def content(of: Any) -> dict[str, Any]:
        return {"content": {"application/json": {"schema": found[of, "validation"]}}}

    paths: dict[str, dict[str, Any]] = {}
    for route, hint in hints.items():
        fn, text = load(route.handler), {"schema": {"type": "string"}}
        described: dict[str, Any] = {
            "operationId": fn.__name__,
            "summary": fn.__doc__,
            "description": f"Needs the `{route.grant}` grant.",
            "parameters": [],
            "responses": {
                "200": {"description": "Done.", **content(hint["return"])},
                "default": {"description": "Refused, and nothing changed.", **content(Error)},
            },
        }
        if "{id}" in route.path:
            described["parameters"] = [{"name": "id", "in": "path", "required": True, **text}]
        if fn is json_api.list_approvals:
            described["parameters"] = [
                {"name": n, "in": "query", **text} for n in json_api.LIST_FILTERS
            ]
        if "body" in hint:
            described["requestBody"] = {"required": True, **content(hint["body"])}
        if route.grant == "answer":
            either = {"anyOf": [found[of, "validation"] for of in (hint["return"], Error)]}
            described["responses"]["409"] = {
                "description": "Something else came first.",
                "content": {"application/json": {"schema": either}},
            }
        paths.setdefault(route.path, {})[route.method.lower()] = described
    signed = {"type": "apiKey", "in": "header", "name": "Authorization"}
    return {
        "openapi": "3.1.0",
        "info": {"title": "Waitpoint", "version": "1"},
        "servers": [{"url": url}],
        "security": [{"sigv4": []}],
        "paths": paths,
        "components": {
            "schemas": shared["$defs"],
            "securitySchemes": {"sigv4": signed | {"x-amazon-apigateway-authtype": "awsSigv4"}},
        },
    }
