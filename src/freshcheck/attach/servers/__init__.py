"""An adapter for each server, which puts the stamp on where that server takes hold of the app.

An adapter lists its patches in `PATCHES`, by module name, and never imports its server.
"""

from __future__ import annotations

from ...runtime import import_hooks
from . import (
    aiohttp,
    daphne,
    flask,
    gevent,
    granian,
    gunicorn,
    hypercorn,
    opentelemetry,
    runserver,
    sanic,
    tornado,
    uvicorn,
    uwsgi,
    waitress,
    werkzeug,
    wsgiref,
)

_SERVERS = (
    aiohttp,
    daphne,
    flask,
    gevent,
    granian,
    gunicorn,
    hypercorn,
    opentelemetry,
    runserver,
    sanic,
    tornado,
    uvicorn,
    waitress,
    werkzeug,
    wsgiref,
)


def install() -> None:
    for adapter in _SERVERS:
        import_hooks.register(adapter.PATCHES)
    uwsgi.install()
