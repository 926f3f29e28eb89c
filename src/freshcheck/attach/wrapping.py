"""Wraps an ASGI or WSGI app in the middleware, at the spot where its server takes hold of it.

The middleware is imported late, so that a process that never serves does not load it.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any

Wrap = Callable[[Any], Any]


def asgi(app: Any) -> Any:
    from ..asgi import FreshcheckMiddleware

    return FreshcheckMiddleware(app)


def wsgi(app: Any) -> Any:
    from ..wsgi import FreshcheckMiddleware

    if str(getattr(app, "__module__", "")).startswith("prometheus_client."):
        return _refusing_probes(app)
    return app if app is None else FreshcheckMiddleware(app)


def _refusing_probes(metrics: Any) -> Any:
    """Answer probes with 503 on Prometheus's metrics port, which opens before the app's does."""

    def answer(environ: dict[str, Any], start_response: Any) -> Any:
        if "HTTP_FRESHCHECK_PROBE" not in environ:
            return metrics(environ, start_response)
        start_response("503 Service Unavailable", [("Content-Type", "text/plain")])
        return []

    return answer


class WSGIProxy:
    """The wrapped app, with the attributes of the bare one, which a server's hooks may use."""

    def __init__(self, app: Any, wrap: Wrap = wsgi) -> None:
        vars(self).update(_app=app, _wrapped=wrap(app))

    def __call__(self, environ: Any, start_response: Any) -> Any:
        return self._wrapped(environ, start_response)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_app"), name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._app, name, value)


def after(owner: type, method: str, attribute: str, wrap: Wrap) -> None:
    """Once `method` has run, wrap the app that it left in `attribute`."""
    original = getattr(owner, method)

    @functools.wraps(original)
    def patched(self: Any, *args: Any, **kwargs: Any) -> Any:
        result = original(self, *args, **kwargs)
        setattr(self, attribute, wrap(getattr(self, attribute)))
        return result

    setattr(owner, method, patched)


def first_argument(module: ModuleType, name: str, wrap: Wrap) -> None:
    """Wrap the app that is passed to the function `name`."""
    original = getattr(module, name)

    @functools.wraps(original)
    def patched(app: Any, *args: Any, **kwargs: Any) -> Any:
        return original(wrap(app), *args, **kwargs)

    setattr(module, name, patched)
