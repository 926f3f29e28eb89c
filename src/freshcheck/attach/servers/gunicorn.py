"""Attaches to gunicorn's WSGI and ASGI workers."""

from __future__ import annotations

from typing import Any

from ...runtime.import_hooks import Patches
from .. import boot_errors, wrapping

# Their workers keep an app that is not WSGI under the name `wsgi`, and have their own adapters.
_OTHER_SERVERS = ("uvicorn", "aiohttp", "tornado", "sanic")


def _wsgi_worker(module: Any) -> None:
    original = module.Worker.load_wsgi

    def load_wsgi(worker: Any) -> None:
        original(worker)
        kinds = " ".join(kind.__module__ for kind in type(worker).__mro__)
        if not any(package in kinds for package in _OTHER_SERVERS):
            worker.wsgi = wrapping.WSGIProxy(worker.wsgi)

    module.Worker.load_wsgi = load_wsgi


def _asgi_worker(module: Any) -> None:
    wrapping.after(module.ASGIWorker, "load_wsgi", "asgi", wrapping.asgi)


PATCHES: Patches = {
    "gunicorn.workers.base": _wsgi_worker,
    "gunicorn.workers.gasgi": _asgi_worker,
    "gunicorn.app.base": lambda module: boot_errors.report_from(module.BaseApplication, "wsgi"),
}
