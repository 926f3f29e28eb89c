"""Looks for a template's output in the app's memory, as `functools.cache` or a dictionary keeps it.

Output is recognised by the template's fixed text. A mistaken find costs only a restart.
"""

from __future__ import annotations

import gc
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

from ...protocol import Kind
from ...system import disk
from ..ledger.entries import Grip
from ..ledger.ledger import Ledger
from ..zones import Zone, Zones

_TELLING = re.compile(r"(?s)(?=.*[<\s]).{8}")  # long enough, and no mere name
_DJANGO_TAG = re.compile(r"\{[{%#].*?[}%#]\}")
_ANY_TAG = r"(?sm)\{[{%#].*?[}%#]\}|\$\{.*?\}|</?%.*?>|^[ \t]*%.*?$"  # with Mako's
_ENGINES = ("django.template.", "jinja2.", "mako.")
_MOST_OBJECTS = 500_000


class RenderedOutput:
    """Keeps an edited template at fault, once it is reloaded, if the app still has the old one."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._loaded: dict[str, tuple[str, str]] = {}  # each template's digest and text

    def loading(self, path: str, digest: str) -> None:
        """Call as an engine reads the template. No output of the new text exists yet."""
        old_digest, old_text = self._loaded.get(path, ("", ""))
        if digest == old_digest or self._ledger.zones.zone(path) is Zone.DEPENDENCY:
            return
        text = disk.read_text(path)
        self._loaded[path] = digest, text
        if old_digest and _is_held(self._ledger.zones, path, _signs(old_text, text)):
            self._ledger.take(path, Kind.FILE, ("rendered", old_digest), Grip.MAYBE, old_digest)


def _signs(old: str, new: str) -> list[str]:
    """Text by which to know the old output: what the edit took away, or else the longest."""
    pieces = [piece.strip() for piece in re.split(_ANY_TAG, old) if piece.strip()]
    gone = [piece for piece in pieces if piece not in new]
    if any(map(_TELLING.match, gone)):
        return gone
    return gone + sorted(pieces, key=len)[-3:]


def _is_held(zones: Zones, path: str, signs: Sequence[str]) -> bool:
    """Whether the app, and not just its engine, holds the template or text with these signs."""
    is_output = _finder([signs] if signs else [])
    for count, found in enumerate(_held_by_the_app(zones, enter_engines=False)):
        if count > _MOST_OBJECTS or is_output(found) or _file_of(found) == path:
            return True
    return False


def _is_an_engines(kind: type) -> bool:
    return any(f"{base.__module__}.".startswith(_ENGINES) for base in kind.__mro__)


def _file_of(found: Any) -> str | None:
    """The file of a template object, of any engine."""
    if type(found).__name__ != "Template" or not _is_an_engines(type(found)):
        return None
    name = getattr(getattr(found, "origin", None), "name", None) or getattr(found, "filename", None)
    return os.path.abspath(name) if name else None


def fixed_text(template: Any) -> list[str]:
    """The text between a Django template's tags, or the strings in a Jinja template's code."""
    if hasattr(template, "root_render_func"):
        functions = (template.root_render_func, *template.blocks.values())
        pieces = [text for function in functions for text in _strings(function.__code__)]
    else:
        pieces = _DJANGO_TAG.split(template.source)
    return [piece.strip() for piece in pieces if piece.strip()]


def _strings(code: CodeType) -> Iterator[str]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _strings(constant)
        elif isinstance(constant, str):
            yield constant


def is_kept(zones: Zones, templates: Sequence[Sequence[str]]) -> bool:
    """Whether the app may hold output of a template, each given by its `fixed_text`."""
    if not templates:
        return False
    is_output = _finder(templates)
    for count, found in enumerate(_held_by_the_app(zones, enter_engines=True)):
        if count > _MOST_OBJECTS or is_output(found):
            return True
    return False


def _finder(templates: Sequence[Sequence[str]]) -> Callable[[Any], bool]:
    """A test for an object that is text from one of the templates."""
    pattern = "|".join(map(_pattern, templates)) or "(?!)"
    in_text, in_bytes = re.compile(pattern), re.compile(pattern.encode(errors="replace"))

    def is_output(found: Any) -> bool:
        if issubclass(type(found), str):
            return bool(in_text.search(found))
        return type(found) is bytes and bool(in_bytes.search(found))

    return is_output


def _pattern(pieces: Sequence[str]) -> str:
    """Short pieces are found everywhere, so they count only at the start, for want of others."""
    if telling := [piece for piece in pieces if _TELLING.match(piece)]:
        return "|".join(map(re.escape, telling))
    return f"^(?:{'|'.join(map(re.escape, pieces))})"


def _held_by_the_app(zones: Zones, *, enter_engines: bool) -> Iterator[Any]:
    """What the project's modules and Django's memory cache lead to, short of other modules."""
    modules = {
        name: vars(module)
        for name, module in sys.modules.copy().items()
        if type(module) is ModuleType and _is_the_projects(zones, vars(module).get("__file__"))
    }
    locmem = sys.modules.get("django.core.cache.backends.locmem")
    waiting: list[Any] = [*modules.values(), getattr(locmem, "_caches", None)]
    seen = {id(vars(sys.modules["builtins"])): None}
    while waiting:
        found = waiting.pop()
        kind = type(found)  # `isinstance` would wake a lazy object
        if id(found) in seen or issubclass(kind, (ModuleType, CodeType, FrameType)):
            continue
        if f"{kind.__module__}".startswith("freshcheck."):
            continue  # the ledger has the templates' text too
        seen[id(found)] = found
        yield found
        if not enter_engines and _is_an_engines(kind):
            continue
        if kind is FunctionType:
            waiting += (found.__closure__, found.__defaults__, found.__dict__)
        elif not issubclass(kind, type) or found.__module__ in modules:
            waiting += gc.get_referents(found)


def _is_the_projects(zones: Zones, file: object) -> bool:
    return isinstance(file, str) and zones.zone(file) is Zone.PROJECT
