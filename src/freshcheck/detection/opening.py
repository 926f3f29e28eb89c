"""A first probe that will pass: one that needs no data, no migration and no login."""

from __future__ import annotations

import ast
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..config import Config
from ..system import disk
from . import apps, routes, syntax
from .apps import App
from .routes import DeclaredRoute


@dataclass(frozen=True)
class Opening:
    path: str
    expect: str
    also: tuple[str, ...] = ()


#: Any app answers this without running a view. A 400 means that the host name was refused.
ANYWHERE = Opening("/no-such-page", "status < 500", ("status != 400",))


def suggest(config: Config, app: App | None) -> Opening:
    if app is None:
        return ANYWHERE
    paths = [
        p for p in apps.sources(config.root, config.ignore) if Path(p).is_relative_to(app.home)
    ]
    find = _django if app.framework == "Django" else _decorated
    return next(find(config.root, app, paths), ANYWHERE)


def _django(root: Path, app: App, paths: list[str]) -> Iterator[Opening]:
    """The admin's login form, which touches the database only to look up the current site."""
    settings = b"".join(disk.read(str(root / p)) or b"" for p in paths if "settings" in p)
    urlconf = re.search(rb"""^ROOT_URLCONF\s*=\s*["']([\w.]+)""", settings, re.M)
    if not urlconf or b"django.contrib.sites" in settings:
        return
    ending = f"/{urlconf[1].decode().replace('.', '/')}.py"
    tree = next((syntax.parse(root / p) for p in paths if f"/{p}".endswith(ending)), None)
    for name, value in filter(None, map(syntax.assigned, tree.body if tree else ())):
        # `i18n_patterns` and `include` put prefixes of their own, so only a plain list will do.
        for call in getattr(value, "elts", ()) if name == "urlpatterns" else ():
            if syntax.called(call) == "path" and len(call.args) > 1:
                prefix = syntax.text(call.args[0])
                if prefix is not None and ast.unparse(call.args[1]) == "admin.site.urls":
                    yield Opening(f"/{prefix}login/", "css #login-form exists")


def _decorated(root: Path, app: App, paths: list[str]) -> Iterator[Opening]:
    tree = syntax.parse(root / app.file) or ast.Module([], [])
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    made = [call for call in calls if syntax.called(call) == app.framework]
    if len(made) != 1 or syntax.keyword(made[0], "dependencies", None):
        return
    pairs = filter(None, map(syntax.assigned, ast.walk(tree)))
    names = [name for name, value in pairs if value is made[0]]
    own = [route for route in routes.declared(tree) if route.owner in names]
    for route in (*own, *_of_only_group(root, paths, calls)):
        if expect := _constant_answer(route):
            yield Opening(route.url, expect)
    if app.framework == "FastAPI" and not syntax.keyword(made[0], "openapi_url"):
        yield Opening("/openapi.json", "$.openapi exists")


def _of_only_group(root: Path, paths: list[str], calls: list[ast.Call]) -> list[DeclaredRoute]:
    """With several blueprints or routers, only running the app tells which goes where."""
    joins = [c for c in calls if syntax.called(c) in ("register_blueprint", "include_router")]
    if len(joins) != 1 or joins[0].keywords:
        return []
    trees = filter(None, (syntax.parse(root / p, "Blueprint(", "APIRouter(") for p in paths))
    tree, *more = [*trees] or [ast.Module([], [])]
    found = [route for route in routes.declared(tree) if route.grouped]
    source = ast.unparse(tree)
    guarded = "before_request" in source or "dependencies=" in source
    return [] if more or guarded or len({route.owner for route in found}) > 1 else found


def _constant_answer(route: DeclaredRoute) -> str | None:
    """An expectation for a handler that only returns a literal."""
    handler = route.handler
    body = handler.body[bool(ast.get_docstring(handler)) :]
    plain = len(handler.decorator_list) == 1 and not (handler.args.args or handler.args.kwonlyargs)
    if route.method != "GET" or not plain or re.search("[<{]", route.url):
        return None
    if len(body) != 1 or not isinstance(body[0], ast.Return) or not (value := body[0].value):
        return None
    if isinstance(value, ast.Call) and syntax.called(value) == "jsonify":
        keys = [ast.Constant(each.arg) for each in value.keywords]
        value = (
            value.args[0] if value.args else ast.Dict([*keys], [k.value for k in value.keywords])
        )
    if any(isinstance(node, (ast.Call, ast.Await, ast.Attribute)) for node in ast.walk(value)):
        return None
    if isinstance(value, ast.Dict) and value.keys and not _has_model(handler):
        key = syntax.text(value.keys[0]) or ""
        return f"$.{key} exists" if key.isidentifier() else None
    words = re.search(r"[A-Za-z][A-Za-z ]{1,30}", re.sub("<[^>]*>", "\n", syntax.text(value) or ""))
    return f"body contains {json.dumps(words[0].strip())}" if words else None


def _has_model(handler: syntax.Function) -> bool:
    """A response model may drop or rename the literal's keys."""
    returns = ast.unparse(handler.returns).lower() if handler.returns else "dict"
    return not returns.startswith("dict") or "response_model" in ast.unparse(handler)
