"""The live route table, asked of whichever frameworks this process has loaded."""

from __future__ import annotations

import contextlib
import re
import threading
from collections.abc import Iterable

from ...protocol import Route
from ..zones import Zones
from . import in_django, in_starlette, in_werkzeug
from .mounts import Framework, Mounted, mounted_apps

_PARAMETER = re.compile(r"\{(\w+)(?::\w+)?\}")


def route_table(zones: Zones) -> tuple[Route, ...]:
    """In the order in which they match. An app that cannot be read adds no routes."""
    found: list[Route] = []

    def read() -> None:
        apps = [Mounted("", Framework.DJANGO, None)]
        with contextlib.suppress(Exception):
            apps = mounted_apps()
        for mounted in apps:
            with contextlib.suppress(Exception):
                found.extend(_under(mounted.prefix, route) for route in _routes(mounted, zones))

    # Django refuses to query from an event loop's thread. And the ledger, which is not watching
    # this thread, has to see the import of a URLconf that no request has needed yet.
    thread = threading.Thread(target=read)
    thread.start()
    thread.join()
    return tuple(dict.fromkeys(found))


def _routes(mounted: Mounted, zones: Zones) -> Iterable[Route]:
    if mounted.kind is Framework.STARLETTE:
        return in_starlette.routes(mounted.app, zones)
    if mounted.kind is Framework.WERKZEUG:
        return in_werkzeug.routes(mounted.app, zones)
    if mounted.kind is Framework.DJANGO:
        return in_django.routes(zones)
    return ()


def _under(prefix: str, route: Route) -> Route:
    """Starlette allows parameters in a mount's prefix."""
    parts = _PARAMETER.split(prefix)
    parts[::2] = map(re.escape, parts[::2])
    parts[1::2] = [f"(?P<{name}>[^/]+)" for name in parts[1::2]]
    pattern = _PARAMETER.sub(r"{\1}", prefix) + route.pattern
    return route._replace(pattern=pattern, regex="".join(parts) + route.regex)
