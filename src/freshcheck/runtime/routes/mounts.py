"""The web apps in this process, each with the prefix under which it is mounted.

They are found among the live objects, since any middleware may hide the outermost one.
"""

from __future__ import annotations

import enum
import sys
from collections.abc import Iterator
from types import FunctionType, MethodType
from typing import Any, NamedTuple

from ..canary import heap
from . import in_starlette

_MIDDLEWARE_DEPTH = 20
# The attributes in which a middleware keeps the app that it wraps.
_INNER = ("app", "application", "wsgi_app", "asgi_app", "wsgi_application")


class Framework(enum.Enum):
    """Each value lists classes, by their module and their name."""

    STARLETTE = (("starlette.applications", "Starlette"), ("starlette.routing", "Router"))
    WERKZEUG = (("flask.app", "Flask"), ("quart.app", "Quart"))
    DJANGO = (("django.core.handlers.base", "BaseHandler"),)
    DISPATCHER = (
        ("werkzeug.middleware.dispatcher", "DispatcherMiddleware"),
        ("hypercorn.middleware.dispatcher", "_DispatcherMiddleware"),
    )

    @property
    def classes(self) -> tuple[type, ...]:
        found = (getattr(sys.modules.get(module), name, None) for module, name in self.value)
        return tuple(filter(None, found))


class Mounted(NamedTuple):
    prefix: str
    kind: Framework
    app: Any


def mounted_apps() -> list[Mounted]:
    """The longest prefix first, and an app before those that it falls back on."""
    classes = [each for kind in Framework if kind is not Framework.DJANGO for each in kind.classes]
    # A router is served only as a part of an app.
    classes = [each for each in classes if each.__name__ != "Router"]
    apps = [app for each in classes for app in heap.instances(each)]
    found: list[Mounted] = []
    # An app that is mounted in another one is a part of that one's larger tree.
    for tree in sorted((list(_tree(app, "", ())) for app in apps), key=len, reverse=True):
        if all(tree[0].app is not each.app for each in found):
            found += tree
    if all(each.kind is not Framework.DJANGO for each in found):
        found.append(Mounted("", Framework.DJANGO, None))
    return sorted(found, key=lambda each: -len(each.prefix))


def _tree(outer: object, prefix: str, above: tuple[int, ...]) -> Iterator[Mounted]:
    found = _unwrapped(outer, prefix)
    if found is None or id(found.app) in above:
        return
    yield found
    for path, inner in _children(found):
        yield from _tree(inner, prefix + path.rstrip("/"), (*above, id(found.app)))


def _children(parent: Mounted) -> Iterator[tuple[str, object]]:
    if parent.kind is Framework.STARLETTE:
        yield from in_starlette.mounts(parent.app)
        return
    if parent.kind is Framework.DISPATCHER:
        yield from parent.app.mounts.items()
    # A dispatcher's default app, or the dispatcher in `app.wsgi_app = DispatcherMiddleware(...)`.
    if parent.kind is not Framework.DJANGO:
        yield from (("", inner) for inner in _wrapped_by(parent.app))


def _unwrapped(outer: object, prefix: str) -> Mounted | None:
    """The first app under any middleware."""
    pending = [outer]
    for thing in pending:
        for kind in (kind for kind in Framework if issubclass(type(thing), kind.classes)):
            return Mounted(prefix, kind, thing)
        if len(pending) < _MIDDLEWARE_DEPTH:
            pending += _wrapped_by(thing)
    return None


def _wrapped_by(thing: Any) -> list[object]:
    if type(thing) is MethodType:
        return [thing.__self__]
    if type(thing) is FunctionType:
        return [cell.cell_contents for cell in thing.__closure__ or ()]
    attributes = getattr(thing, "__dict__", {})
    return [attributes[name] for name in _INNER if name in attributes]
