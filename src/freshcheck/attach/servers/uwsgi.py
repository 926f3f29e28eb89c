"""Attaches to uWSGI.

uWSGI is written in C and has no function to patch. It runs the module that its options name, and
takes the app from the globals. So a trace function waits for the end of that module, and leaves
the wrapped app there for uWSGI to take. The bare one is put back at the first request.
"""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from ...runtime import process
from .. import wrapping

_APP_OPTIONS = ("module", "wsgi", "wsgi-file", "file", "mount")


def install() -> None:
    # Its subprocesses inherit the variable, but only an embedded Python has no command line.
    is_uwsgi = "UWSGI_RELOADS" in os.environ and not sys.orig_argv
    if is_uwsgi and sys.gettrace() is None:
        sys.settrace(_await_the_module)


def _await_the_module(frame: FrameType, event: str, argument: object) -> Any:
    options = getattr(sys.modules.get("uwsgi"), "opt", None)
    if not options:  # Python is still starting
        return None
    apps = _apps()
    if not apps:
        sys.settrace(None)
    module = str(frame.f_globals.get("__name__"))
    is_file = module.startswith("uwsgi_file_")
    name = apps.get(frame.f_code.co_filename if is_file else module)
    if name is None or frame.f_code.co_name != "<module>":
        return None

    def await_its_end(frame: FrameType, event: str, argument: object) -> Any:
        if event == "return":
            if sys.gettrace() is _ignore:
                sys.settrace(None)
            _wrap(frame.f_globals, name)
        return await_its_end

    sys.settrace(_ignore)
    return await_its_end


def _ignore(frame: FrameType, event: str, argument: object) -> None:
    """A frame's own trace function is called only while there is a global one."""


@functools.cache
def _apps() -> dict[str, str]:
    """The name of the app, by the name of its module or the path of its file."""
    default = (_option("callable") or ["application"])[-1]
    apps = {}
    for option in _APP_OPTIONS:
        for value in _option(option):
            module, _, name = value.rpartition("=")[2].partition(":")
            apps[module] = name or default
    return apps


def _option(name: str) -> list[str]:
    value = sys.modules["uwsgi"].opt.get(name, [])
    return [os.fsdecode(each) for each in (value if isinstance(value, list) else [value])]


def _wrap(namespace: dict[str, Any], name: str) -> None:
    is_factory, name = name.endswith("()"), name.removesuffix("()")
    bare = namespace.get(name)
    if not callable(bare):
        return
    loaded_in = os.getpid()

    @functools.cache
    def start_worker() -> None:
        namespace[name] = bare
        if os.getpid() != loaded_in:  # uWSGI forks without running Python's handlers
            process.begin()._forked()

    def wrap(app: Any) -> Callable[[Any, Any], Any]:
        stamped = wrapping.wsgi(app)

        def serve(environ: Any, start_response: Any) -> Any:
            start_worker()
            return stamped(environ, start_response)

        return serve

    if is_factory:
        namespace[name] = lambda: wrap(bare())
    else:
        namespace[name] = wrapping.WSGIProxy(bare, wrap)
