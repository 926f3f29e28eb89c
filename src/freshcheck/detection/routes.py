"""The routes that decorators declare in one file, for `init`, which has no running app to ask."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from . import syntax

_VERBS = ("get", "post", "put", "patch", "delete")
_GROUPS = ("Blueprint", "APIRouter")


@dataclass(frozen=True)
class DeclaredRoute:
    method: str
    path: str
    prefix: str  # its blueprint's or router's own; registering it may add or put another
    grouped: bool  # on a blueprint or a router
    owner: str  # the name that the decorator hangs on
    handler: syntax.Function

    @property
    def url(self) -> str:
        return self.prefix.rstrip("/") + self.path or "/"


def declared(tree: ast.Module) -> Iterator[DeclaredRoute]:
    nodes = list(ast.walk(tree))
    groups = {
        name: syntax.keyword(value, "url_prefix", "prefix") or ast.Constant("")
        for name, value in filter(None, map(syntax.assigned, nodes))
        if isinstance(value, ast.Call) and syntax.called(value) in _GROUPS
    }
    for handler in (n for n in nodes if isinstance(n, (ast.FunctionDef, ast.AsyncFunctionDef))):
        for call in (each for each in handler.decorator_list if isinstance(each, ast.Call)):
            if not (isinstance(call.func, ast.Attribute) and call.args):
                continue
            owner, path, method = ast.unparse(call.func.value), syntax.text(call.args[0]), _of(call)
            prefix = syntax.text(groups[owner]) if owner in groups else ""
            if method and prefix is not None and path is not None and path[:1] in ("/", ""):
                yield DeclaredRoute(method, path, prefix, owner in groups, owner, handler)


def _of(call: ast.Call) -> str | None:
    """The route's method. Of several, GET is preferred."""
    name = syntax.called(call)
    if name not in ("route", "api_route"):
        return name.upper() if name in _VERBS else None
    listed = syntax.keyword(call, "methods")
    if listed is None:
        return "GET"
    methods = [(syntax.text(each) or "").upper() for each in getattr(listed, "elts", ())]
    return "GET" if "GET" in methods else next(iter(methods), None)
