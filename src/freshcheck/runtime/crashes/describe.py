"""Turns an exception into a `Crash`, with the innermost frame that is the project's own."""

from __future__ import annotations

import os
import traceback
from collections.abc import Iterator
from types import FrameType
from typing import Any

from ...protocol import Crash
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
        position = _in_django_template(frame) or _in_jinja_template(frame, line)
        if position:
            yield *position, ""
        else:
            yield frame.f_code.co_filename, line or 0, frame.f_code.co_name


def _in_django_template(frame: FrameType) -> tuple[str, int] | None:
    """The template and the line that a frame of Django's is rendering or parsing."""
    if frame.f_globals.get("__name__") != "django.template.base":
        return None
    owner: Any = frame.f_locals.get("self")
    try:
        if frame.f_code.co_name == "render_annotated":
            return str(owner.origin.name), owner.token.lineno
        if frame.f_code.co_name == "parse":
            return str(owner.origin.name), frame.f_locals["token"].lineno
    except (AttributeError, KeyError):
        pass
    return None


def _in_jinja_template(frame: FrameType, line: int) -> tuple[str, int] | None:
    """The template and its line, if the frame is a template's."""
    if "__jinja_exception__" in frame.f_globals:  # Jinja has rewritten the traceback
        return frame.f_code.co_filename, line
    template = frame.f_globals.get("__jinja_template__")
    if template is None:
        return None
    return str(template.filename), template.get_corresponding_lineno(line)


def _message(error: BaseException) -> str:
    try:
        return str(error)[:_MESSAGE_LIMIT]
    except Exception:
        return ""
