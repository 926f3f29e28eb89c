"""Turns an exception into a `Crash`, with the innermost frame that is the project's own."""

from __future__ import annotations

import os
import traceback
from collections.abc import Iterator

from ...protocol import Crash
from ..adapters import django_templates, jinja_templates
from ..zones import Zone, Zones

_MESSAGE_LIMIT = 4000


def describe(error: BaseException, zones: Zones, *, caused_status: bool) -> Crash:
    """Of a group or a chain, the first exception that passed through the project is told."""
    related = list(_related(error, set()))
    for each in related:
        if own := [frame for frame in _frames(each) if is_own(frame[0], zones)]:
            file, line, function = own[-1]
            path = zones.relative(os.path.abspath(file))
            return Crash(type(each).__name__, _message(each), path, line, function, caused_status)
    return Crash(type(related[0]).__name__, _message(related[0]), "", 0, "", caused_status)


def is_from_an_import(error: BaseException) -> bool:
    """Whether a module could not be loaded, as when Django imports its views for a request."""
    for each in _related(error, set()):
        if isinstance(each, (ImportError, SyntaxError)):
            return True
        if any(function == "<module>" for _, _, function in _frames(each)):
            return True
    return False


def is_own(filename: str, zones: Zones) -> bool:
    return not filename.startswith("<") and zones.zone(os.path.abspath(filename)) is Zone.PROJECT


def _related(error: BaseException, seen: set[int]) -> Iterator[BaseException]:
    if id(error) in seen:
        return
    seen.add(id(error))
    if any(kind.__name__ == "BaseExceptionGroup" for kind in type(error).__mro__):
        for member in error.exceptions:  # type: ignore[attr-defined]
            yield from _related(member, seen)
    yield error
    if error.__cause__:
        yield from _related(error.__cause__, seen)


def _frames(error: BaseException) -> Iterator[tuple[str, int, str]]:
    """File, line and function, outermost first. A template's line has no function."""
    for frame, line in traceback.walk_tb(error.__traceback__):
        position = django_templates.position_in(frame) or jinja_templates.position_in(frame, line)
        if position:
            yield *position, ""
        else:
            yield frame.f_code.co_filename, line or 0, frame.f_code.co_name


def _message(error: BaseException) -> str:
    try:
        return str(error)[:_MESSAGE_LIMIT]
    except Exception:
        return ""
