"""Stamps a server that freshcheck launched, with no line added to the app.

Each server has one spot where it takes hold of the app. When a server's module is imported, that
spot is patched to wrap the app in the middleware.
"""

from __future__ import annotations

import contextlib
import faulthandler
import functools
import os
import signal
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from .protocol import ENV_LAUNCH, ENV_ORIGINAL, ENV_ROOT
from .runtime import guard, mailbox, process

Wrap = Callable[[Any], Any]


def attach(bootstrap: str) -> None:
    """Called by the `sitecustomize` in the folder `bootstrap`, before any of the app's code."""
    if process.is_switched_off() or ENV_ROOT not in os.environ:
        return
    if ENV_ORIGINAL in os.environ:
        _stand_in(os.environ[ENV_ORIGINAL], os.environ[ENV_ROOT])
    # Only a process that serves gets this far. A reloader's parent must keep attaching children.
    process.begin(attached=True).when_booted.append(lambda: _leave_subprocesses_alone(bootstrap))
    sys.meta_path.insert(0, _Patcher())
    _explain_failed_boots()


def _stand_in(original: str, root: str) -> None:
    """Point an editable install at the copy of the base revision, not at the working tree."""
    for index, entry in enumerate(sys.path):
        if (entry + os.sep).startswith(original + os.sep) and "site-packages" not in entry:
            sys.path[index] = root + entry[len(original) :]
    # Other editable installs go through a finder, which is asked only after the path.
    sys.path += [folder for folder in (os.path.join(root, "src"), root) if os.path.isdir(folder)]


def _leave_subprocesses_alone(bootstrap: str) -> None:
    entries = os.environ.pop("PYTHONPATH", "").split(os.pathsep)
    if rest := os.pathsep.join(entry for entry in entries if entry != bootstrap):
        os.environ["PYTHONPATH"] = rest


def _asgi(app: Any) -> Any:
    from .asgi import FreshcheckMiddleware

    return FreshcheckMiddleware(app)


def _wsgi(app: Any) -> Any:
    from .wsgi import FreshcheckMiddleware

    if str(getattr(app, "__module__", "")).startswith("prometheus_client."):
        return _not_the_app(app)
    return app if app is None else FreshcheckMiddleware(app)


def _not_the_app(metrics: Any) -> Any:
    """Its port opens first. A command that is looking for the app's is told to go on waiting."""

    def answer(environ: dict[str, Any], start_response: Any) -> Any:
        if "HTTP_FRESHCHECK_PROBE" not in environ:
            return metrics(environ, start_response)
        start_response("503 Service Unavailable", [("Content-Type", "text/plain")])
        return []

    return answer


def _after(owner: type, method: str, attribute: str, wrap: Wrap) -> None:
    """Once `method` has run, wrap the app that it left in `attribute`."""
    original = getattr(owner, method)

    @functools.wraps(original)
    def patched(self: Any, *args: Any, **kwargs: Any) -> Any:
        result = original(self, *args, **kwargs)
        setattr(self, attribute, wrap(getattr(self, attribute)))
        return result

    setattr(owner, method, patched)


def _first_argument(module: ModuleType, name: str, wrap: Wrap) -> None:
    original = getattr(module, name)

    @functools.wraps(original)
    def patched(app: Any, *args: Any, **kwargs: Any) -> Any:
        return original(wrap(app), *args, **kwargs)

    setattr(module, name, patched)


def _note_crashes(owner: object, name: str) -> None:
    """A reloader outlives an app that fails to load. Tell the command at once that it did."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def patched(*args: Any, **kwargs: Any) -> Any:
        try:
            return original(*args, **kwargs)
        except (Exception, SystemExit) as error:
            if process.begin().ledger.booting and getattr(error, "code", 1) not in (0, None):
                guard.quietly(process.begin().ledger, _post, error, mailbox.CRASH)
            raise

    setattr(owner, name, patched)


def _explain_failed_boots() -> None:
    """A server in a terminal has no log for the command to read, and a hung one writes nothing."""
    previous = sys.excepthook

    def excepthook(kind: type[BaseException], error: BaseException, traceback: Any) -> None:
        if isinstance(error, Exception):
            guard.quietly(process.begin().ledger, _post, error, mailbox.UNCAUGHT)
        previous(kind, error, traceback)

    sys.excepthook = excepthook
    if sys.platform != "win32":
        # Every other program ignores this signal, so the command can send it to the whole launch.
        with contextlib.suppress(RuntimeError, ValueError, OSError):
            faulthandler.register(signal.SIGURG, file=2)


def _post(error: BaseException, ending: str) -> None:
    import traceback

    if isinstance(error, SystemExit) and error.__context__:
        error = error.__context__
    _post_text("".join(traceback.format_exception(error)), ending)


def _post_text(text: str, ending: str) -> None:
    with contextlib.suppress(OSError, KeyError):
        mailbox.post(os.path.join(mailbox.user_box(), os.environ[ENV_LAUNCH] + ending), text)


def _uvicorn(module: Any) -> None:
    _note_crashes(module.Config, "load")
    _after(module.Config, "load", "loaded_app", _asgi)


def _uvicorn_server(module: Any) -> None:
    from .runtime import haste

    haste.hasten(module)


def _uvicorn_lifespan(module: Any) -> None:
    """A failed startup handler is a message and no exception, and the reloader outlives it too."""
    original = module.LifespanOn.send

    async def send(lifespan: Any, message: Any) -> None:
        if message.get("type") == "lifespan.startup.failed":
            text = message.get("message") or "The app's startup handler failed."
            guard.quietly(process.begin().ledger, _post_text, text, mailbox.CRASH)
        await original(lifespan, message)

    module.LifespanOn.send = send


def _hypercorn(module: Any) -> None:
    _after(module.ASGIWrapper, "__init__", "app", _asgi)
    _after(module.WSGIWrapper, "__init__", "app", _wsgi)


class _Posing:
    """The wrapped app, with the attributes of the bare one, which gunicorn's hooks may use."""

    def __init__(self, app: Any) -> None:
        vars(self).update(_app=app, _wrapped=_wsgi(app))

    def __call__(self, environ: Any, start_response: Any) -> Any:
        return self._wrapped(environ, start_response)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_app"), name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._app, name, value)


def _gunicorn(module: Any) -> None:
    original = module.Worker.load_wsgi

    def load_wsgi(worker: Any) -> None:
        original(worker)
        # Other packages' workers keep an app that is not WSGI under the same name.
        kinds = " ".join(kind.__module__ for kind in type(worker).__mro__)
        if not any(package in kinds for package in ("uvicorn", "aiohttp", "tornado", "sanic")):
            worker.wsgi = _Posing(worker.wsgi)

    module.Worker.load_wsgi = load_wsgi


def _wsgiref(module: Any) -> None:
    _after(module.WSGIServer, "set_app", "application", _wsgi)


def _opentelemetry(module: Any) -> None:
    """Its launcher puts a `sitecustomize` ahead of ours, and that one runs no other."""
    original = module.execl

    def execl(*args: Any) -> None:
        entries = os.environ.get("PYTHONPATH", "").split(os.pathsep)
        entries.sort(key=lambda entry: not entry.startswith(os.path.dirname(__file__) + os.sep))
        os.environ["PYTHONPATH"] = os.pathsep.join(entries)
        original(*args)

    module.execl = execl


_PATCHES: dict[str, Callable[[Any], None]] = {
    "uvicorn.config": _uvicorn,
    "uvicorn.server": _uvicorn_server,
    "uvicorn.lifespan.on": _uvicorn_lifespan,
    "hypercorn.app_wrappers": _hypercorn,
    "hypercorn.utils": lambda m: _note_crashes(m, "load_application"),
    "daphne.server": lambda m: _after(m.Server, "__init__", "application", _asgi),
    "granian.asgi": lambda m: _first_argument(m, "_callback_wrapper", _asgi),
    "granian.wsgi": lambda m: _first_argument(m, "_callback_wrapper", _wsgi),
    "granian._internal": lambda m: _note_crashes(m, "load_target"),
    "gunicorn.workers.base": _gunicorn,
    "gunicorn.workers.gasgi": lambda m: _after(m.ASGIWorker, "load_wsgi", "asgi", _asgi),
    "gunicorn.app.base": lambda m: _note_crashes(m.BaseApplication, "wsgi"),
    "waitress.server": lambda m: _after(m.BaseWSGIServer, "__init__", "application", _wsgi),
    "werkzeug.serving": lambda m: _after(m.BaseWSGIServer, "__init__", "app", _wsgi),
    "flask.cli": lambda m: _note_crashes(m.ScriptInfo, "load_app"),
    "opentelemetry.instrumentation.auto_instrumentation": _opentelemetry,
    "wsgiref.simple_server": _wsgiref,  # Django's runserver is built on it
    "django.core.management.commands.runserver": lambda m: _note_crashes(m.Command, "inner_run"),
}


class _Patcher:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in _PATCHES else None
        if spec is None or not hasattr(spec.loader, "path"):  # only this loader is the module's own
            return None
        loader: Any = spec.loader
        execute = loader.exec_module

        def exec_module(module: ModuleType) -> None:
            execute(module)
            # A release that moved the spot leaves its server unstamped, which a probe reports.
            with contextlib.suppress(AttributeError):
                _PATCHES[name](module)

        loader.exec_module = exec_module
        return spec
