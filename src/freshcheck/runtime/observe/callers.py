"""Who is touching the disk, told from the call stack."""

from __future__ import annotations

import os
import sys
from collections.abc import Hashable
from types import CodeType, FrameType
from typing import NamedTuple

from ..zones import Zone, Zones
from . import engines, jinja

# These read the project in order to watch, debug or describe it. They do not run what they read.
_ONLOOKERS = (
    "inspect", "site", "tempfile", "importlib.metadata", "importlib_metadata",
    "pdb", "bdb", "coverage", "debugpy", "pydevd", "_pydevd_bundle", "_pydev_bundle",
    "pydevd_file_utils", "watchfiles", "watchdog", "hupper", "uvicorn.supervisors",
    "werkzeug._reloader", "werkzeug.debug", "django.utils.autoreload", "django.views.debug",
    "django.template.autoreload", "gunicorn.reloader", "hypercorn.utils", "rich.traceback",
)  # fmt: skip
# These list the import path, but may also hand the app a data file.
_FINDERS = ("importlib._bootstrap_external", "_frozen_importlib_external", "pkg_resources")
_FILE_SERVERS = (
    "werkzeug.utils", "werkzeug.middleware.shared_data", "django.views.static",
    "django.contrib.staticfiles.finders", "starlette.staticfiles", "whitenoise.responders",
)  # fmt: skip
# Each keeps one cache for all its callers, so a reload for one view is a reload for every view.
_TEMPLATE_ENGINES = ("jinja2", "django.template", "mako")


def _within(packages: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(package + "." for package in packages)


_ONLOOKER, _FINDER = _within(_ONLOOKERS), _within(_FINDERS)
_METADATA = _within(("importlib.metadata", "importlib_metadata"))
_FILE_SERVER, _TEMPLATE_ENGINE = _within(_FILE_SERVERS), _within(_TEMPLATE_ENGINES)


class Caller(NamedTuple):
    site: Hashable  # equal for two reads by the same code
    code: CodeType | None  # the nearest function outside the standard library
    through: frozenset[str]  # the standard-library modules and functions in between
    importing: bool  # a module body is running, so what it reads is there to stay
    finder: bool
    file_server: bool
    own: bool  # the nearest function is the project's
    package: str  # of the nearest function
    nameless: bool  # none of the project's code tells this site from another
    engine: bool  # a template engine is reading
    frames: tuple[FrameType, ...]  # the project's functions that make up the site
    pooled: bool  # it runs in an executor's thread


def identify(frame: FrameType | None, zones: Zones) -> Caller | None:
    """The code that is reading. None for a reloader, a debugger or a like tool."""
    through: set[str] = set()
    finder = False
    module = ""
    while frame is not None:
        module = f"{frame.f_globals.get('__name__')}."
        if module.startswith(_ONLOOKER) or (
            module == "shutil." and "rmtree" in frame.f_code.co_name
        ):
            return None
        if module == "linecache." and not _is_called_by_the_project(frame, zones):
            return None  # it is fetching a line for a traceback or a warning
        finder = finder or (module.startswith(_FINDER) and not through)
        if _zone(frame, zones) is not Zone.SYSTEM:
            break
        through.update((module.partition(".")[0], frame.f_code.co_name))
        frame = frame.f_back
    chain, frames, importing, pooled = _chain(frame, zones)
    package, is_engine = module.partition(".")[0], module.startswith(_TEMPLATE_ENGINE)
    return Caller(
        site=_cache(package, frame, chain) if is_engine else chain,
        code=frame.f_code if frame else None,
        through=frozenset(through),
        importing=importing,
        finder=finder,
        file_server=module.startswith(_FILE_SERVER),
        own=frame is not None and _zone(frame, zones) is not Zone.DEPENDENCY,
        package=package,
        nameless=is_engine or not frames,
        engine=is_engine,
        frames=frames,
        pooled=pooled or {"concurrent", "_worker"} <= through,
    )


def _is_called_by_the_project(frame: FrameType, zones: Zones) -> bool:
    """Whether the project's own code called into the module that `frame` runs in."""
    caller = frame.f_back
    while caller is not None and caller.f_globals is frame.f_globals:
        caller = caller.f_back
    return caller is not None and _zone(caller, zones) in (Zone.PROJECT, Zone.OUTSIDE)


def stack_key(frame: FrameType | None) -> int:
    """Equal for two calls from the same stack, at a fraction of the price of `identify`."""
    # `f_code` and `id` each raise an audit event, which costs more than all the rest.
    calls: list[object] = []
    while frame is not None:
        calls += frame.f_globals.get("__name__"), frame.f_lineno, frame.f_lasti
        frame = frame.f_back
    return hash(tuple(calls))


def _cache(engine: str, frame: FrameType | None, calls: Hashable) -> Hashable:
    if engine == "jinja2":
        return engine, jinja.cache_of(frame, calls)
    return engine, engines.cache_of(frame, calls)


def asks_for_metadata(frame: FrameType | None, zones: Zones) -> bool:
    """Whether the project's own code is in a call such as `importlib.metadata.version`."""
    called = ""
    while frame is not None:
        if f"{frame.f_globals.get('__name__')}.".startswith(_METADATA):
            called = frame.f_code.co_name
        elif (zone := _zone(frame, zones)) is not Zone.SYSTEM:
            return called in ("version", "metadata") and zone is not Zone.DEPENDENCY
        frame = frame.f_back
    return False


def _chain(
    frame: FrameType | None, zones: Zones
) -> tuple[tuple[Hashable, ...], tuple[FrameType, ...], bool, bool]:
    """The nearest call and the project's above it, their frames, `importing` and `pooled`.

    One function that reads a file may serve both a memoised caller and a live one, and a read
    for the second must not vouch for the first.
    """
    chain: list[Hashable] = []
    frames: list[FrameType] = []
    past_project = importing = pooled = False
    while frame is not None:
        code = frame.f_code
        pooled = pooled or (code.co_name == "_worker" and "concurrent" in code.co_filename)
        if code.co_name == "<module>" and frame.f_globals.get("__name__") != "__main__":
            spec = frame.f_globals.get("__spec__")
            # A module that serves from its own body never finishes importing.
            importing = importing or (not past_project and getattr(spec, "_initializing", False))
        if not past_project:
            zone = _zone(frame, zones)
            own = zone in (Zone.PROJECT, Zone.OUTSIDE)
            past_project = bool(frames) and zone is Zone.DEPENDENCY
            if own:
                frames.append(frame)
            if own or not chain:
                chain.append((code.co_filename, frame.f_lineno))
        frame = frame.f_back
    return tuple(chain), tuple(frames), importing, pooled


def _zone(frame: FrameType, zones: Zones) -> Zone:
    filename = frame.f_code.co_filename
    if filename.startswith("<"):
        return Zone.SYSTEM
    absolute = filename.startswith("/") or os.path.isabs(filename)  # the first test is far quicker
    return zones.zone(filename if absolute else os.path.abspath(filename))


def running_code() -> list[tuple[CodeType, int]]:
    """Every function on this thread's stack, innermost first, with the line it has reached."""
    stack = []
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        stack.append((frame.f_code, frame.f_lineno))
        frame = frame.f_back
    return stack
