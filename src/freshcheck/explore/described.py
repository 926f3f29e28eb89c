"""Candidates from the OpenAPI description: its examples, and bodies made from its schemas."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from ..client.request import Request
from ..client.response import Response
from ..errors import FreshcheckError, UsageError
from ..system import disk
from ..verify import hazards
from ..verify.route_table import RouteTable
from . import swagger
from .candidate import Candidate, Keys, Source, quoted

if TYPE_CHECKING:
    from ..contract.openapi.description import Description, Operation
    from ..contract.sources import DescriptionFinder
    from ..verify.run import Run
    from .sender import Sender

_PUBLISHES = re.compile(r"/(openapi\.(json|yaml)|swagger\.(json|yaml)|schema/?)$")
_SWAGGER_FILES = ("swagger.json", "swagger.yaml", "swagger.yml")


class Described:
    """Without the `contract` extra, or without a description, it has no candidates."""

    def __init__(self, run: Run, sender: Sender, table: RouteTable) -> None:
        self._run, self._sender, self._table = run, sender, table

    @cached_property
    def _description(self) -> Description | None:
        run = self._run
        try:
            from ..contract.sources import DescriptionFinder
        except ModuleNotFoundError:
            return None
        try:
            finder = DescriptionFinder.of(run.config)
            routed = (r.pattern for r in self._table.routes if _PUBLISHES.search(r.pattern))
            path = finder.path or min(routed, key=len, default=None)
            found = None if finder.by_server else self._in_tree(finder)
            if found is None and path and not hazards.is_avoided(path, run.config.avoid):
                return finder.at_path(run.server.url, path, self._fetch)
        except FreshcheckError as error:
            run.seen.note(f"The OpenAPI description was not used. {error}")
            return None
        return found

    def _in_tree(self, finder: DescriptionFinder) -> Description | None:
        named = [finder.file] if finder.file else []
        for file in named or [self._run.config.root / name for name in _SWAGGER_FILES]:
            content = disk.read(str(file)) or b""
            if converted := _from_swagger(content, file.name):
                read = Response(200, body=converted)
                return finder.at_path(self._run.server.url, f"/{file.name}", self._fetch, read)
        return finder.in_tree()

    def _fetch(self, path: str) -> Response:
        response = self._sender.send(Candidate("GET", path, login=self._sender.main), ()).response
        converted = _from_swagger(response.body, path) if response.status == 200 else None
        return replace(response, body=converted) if converted else response

    def plain(self) -> Iterator[Candidate]:
        """A GET of each described path, for an app whose route table is not known."""
        for operation in self._description.operations if self._description else ():
            if operation.method == "GET":
                yield from self._of(operation)

    def for_path(self, method: str, path: str) -> Iterator[Candidate]:
        """The examples for the operation that this path is for, and then their inputs at it."""
        operation = self._description.find(method, path) if self._description else None
        for each in self._of(operation) if operation else ():
            _, mark, query = each.path.partition("?")
            yield replace(each, path=path + mark + query)
            yield each

    def _of(self, operation: Operation) -> Iterator[Candidate]:
        from ..contract import plan, records

        calls = plan.calls_for(operation, Request("/"), records.Records())
        for request in (call.request for call in calls) if isinstance(calls, list) else ():
            keys = _keys(request)
            if "${" not in repr(keys):
                yield Candidate(request.method, quoted(request.path), keys, "", Source.DESCRIPTION)


def _from_swagger(content: bytes, name: str) -> bytes | None:
    """The description as OpenAPI 3, if it is Swagger 2.0."""
    from ..contract.openapi import documents

    document = documents.parse(content, name) if b"swagger" in content else None
    if not (isinstance(document, dict) and "swagger" in document):
        return None
    try:
        return json.dumps(swagger.as_openapi(document), default=str).encode()
    except (AttributeError, LookupError, TypeError):
        raise UsageError(f"{name} is not valid Swagger 2.0.") from None


def _keys(request: Request) -> Keys:
    body = (request.body or b"").decode(errors="replace")
    if body and request.header("Content-Type") == "application/json":
        keys, implied = [("data_json", body)], ["accept", "content-type"]
    else:
        keys, implied = [("data_raw", body)] if body else [], ["accept"]
    headers = (f"{name}: {text}" for name, text in request.headers if name.lower() not in implied)
    return (*(("headers", header) for header in headers), *keys)
