"""Patches for other packages, one file for each, applied when the app imports the package.

Each server has one spot where it takes hold of the app, and its adapter puts the stamp on there.
An adapter lists its patches in `PATCHES`, by module name, and never imports its package.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable
from types import ModuleType

from . import (
    aiohttp,
    arq,
    celery,
    daphne,
    django_tasks,
    dramatiq,
    flask,
    gevent,
    granian,
    gunicorn,
    huey,
    hypercorn,
    opentelemetry,
    rq,
    runserver,
    sanic,
    tornado,
    uvicorn,
    uwsgi,
    waitress,
    werkzeug,
    wsgiref,
)
from .registry import when_imported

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


_QUEUES = (arq, celery, django_tasks, dramatiq, huey, rq)


def install() -> None:
    _register(_SERVERS)
    install_queues()
    uwsgi.install()


@functools.cache
def install_queues() -> None:
    """A command needs only these. So does a server with the middleware, from its first probe on."""
    _register(_QUEUES)


def _register(adapters: Iterable[ModuleType]) -> None:
    for adapter in adapters:
        for module, patch in adapter.PATCHES.items():
            when_imported(module, patch)
