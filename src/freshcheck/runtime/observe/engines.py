"""Tells one template engine's cache from another's, and asks Django what its engines hold.

Django has no public way to ask, so a release that renames these parts is taken to have one cache.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Hashable, Iterator
from types import FrameType
from typing import Any
from weakref import WeakKeyDictionary

from ..ledger import requests

_names: WeakKeyDictionary[Any, Hashable] = WeakKeyDictionary()
#: Whether Django has emptied a cache of templates, since this was last set to False.
was_reset = False


def name_of(engine: object, calls: Hashable) -> Hashable:
    """Name an engine by the calls and URL that first used it: some are made for each request."""
    if engine not in _names:
        request = requests.current()
        if request is None:
            _names[engine] = calls, None
        else:
            _names[engine] = calls, request.route, request.engines
            request.engines += 1
    return _names[engine]


def in_use() -> list[Any]:
    return list(_names)


def cache_of(frame: FrameType | None, calls: Hashable) -> Hashable:
    """The name of Django's engine or Mako's lookup, from a frame that is loading a template."""
    while frame is not None:
        try:
            module, function = frame.f_globals.get("__name__"), frame.f_code.co_name
            if (module, function) == ("mako.lookup", "_load"):
                return name_of(frame.f_locals["self"], calls)
            if (module, function) == ("django.template.loaders.base", "get_template"):
                return name_of(frame.f_locals["self"].engine, calls)
        except (AttributeError, KeyError, TypeError):
            break
        frame = frame.f_back
    return None


@functools.cache
def watch_django_resets() -> None:
    """Call as Django loads a template, so that its caching loader has been imported."""
    loader: Any = getattr(sys.modules.get("django.template.loaders.cached"), "Loader", None)
    if not hasattr(loader, "reset"):
        return
    original = loader.reset

    @functools.wraps(original)
    def reset(self: object) -> None:
        global was_reset
        original(self)
        was_reset = True

    loader.reset = reset


def django_caches_without(path: str) -> Iterator[Hashable]:
    """The engines that have dropped a template, as all do when `runserver` sees an edit."""
    named = [pair for pair in list(_names.items()) if hasattr(pair[0], "template_loaders")]
    holding = {name for engine, name in named if path in _cached_by(engine)}
    return (name for _, name in named if name not in holding)


def _cached_by(engine: Any) -> set[str]:
    caches = (getattr(loader, "get_template_cache", {}) for loader in engine.template_loaders)
    found = (getattr(each, "origin", None) for cache in caches for each in list(cache.values()))
    return {str(origin.name) for origin in found if origin}


def django_templates() -> tuple[tuple[str, ...], set[str]]:
    """The folders whose templates Django caches once loaded, and those that it has loaded."""
    folders: list[str] = []
    loaded: set[str] = set()
    handler = getattr(sys.modules.get("django.template"), "engines", None)
    try:
        for backend in handler.all() if handler and _is_set_up() else ():
            engine = getattr(backend, "engine", None)
            if engine and all(
                hasattr(each, "get_template_cache") for each in engine.template_loaders
            ):
                folders += [str(f) for each in engine.template_loaders for f in each.get_dirs()]
                loaded |= _cached_by(engine)
    except Exception:  # broken settings are for the app to report, when it first renders
        return (), set()
    return tuple(folders), loaded


def _is_set_up() -> bool:
    return bool(getattr(getattr(sys.modules.get("django.apps"), "apps", None), "ready", False))
