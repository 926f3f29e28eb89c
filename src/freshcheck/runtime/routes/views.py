"""What is behind a route: its functions and classes, under any decorators."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Iterator
from types import FunctionType, MethodType
from typing import Any

from ..zones import Zone, Zones

METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")

_DEPTH = 8
_LOGS_OUT = {"logout", "alogout", "auth_logout", "logout_user", "LogoutView"}


class View:
    """Only types are asked what they are: `isinstance` would wake a lazy object."""

    def __init__(self, endpoint: object) -> None:
        self.functions: list[FunctionType] = []
        self.classes: list[type] = []
        self.instances: list[object] = []  # those whose bound methods it calls
        self._add(endpoint, _DEPTH)

    def _add(self, thing: Any, depth: int) -> None:
        kind = type(thing)
        if issubclass(kind, type):
            self.classes += [each for each in thing.__mro__ if each not in self.classes]
        elif kind is functools.partial:
            self._add(thing.func, depth)
        elif kind is MethodType:
            self.instances.append(thing.__self__)
            self._add(thing.__func__, depth)
        elif kind is FunctionType and depth and thing not in self.functions:
            self.functions.append(thing)
            for inner in _wrapped_by(thing):
                self._add(inner, depth - 1)
        elif kind is not FunctionType and callable(thing):  # as Django's feeds are
            self._add(kind, depth)

    def handlers(self, zones: Zones) -> tuple[tuple[str, str], ...]:
        """The file and the name of each part that is the project's own."""
        found = [(each.__code__.co_filename, each.__code__.co_name) for each in self.functions]
        for each in (*self.classes, *map(type, self.instances)):
            file = getattr(sys.modules.get(each.__module__), "__file__", None)
            found += [(file, each.__name__)] if file else []
        own = ((file, name) for file, name in found if zones.zone(file) is Zone.PROJECT)
        return tuple(dict.fromkeys((zones.relative(file), name) for file, name in own))

    @property
    def logs_out(self) -> bool:
        names = {name for each in self.functions for name in each.__code__.co_names}
        return not _LOGS_OUT.isdisjoint({*names, *(each.__name__ for each in self.classes)})


def methods_of(view_class: type) -> tuple[str, ...]:
    return tuple(method for method in METHODS if hasattr(view_class, method.lower()))


def _wrapped_by(function: FunctionType) -> Iterator[object]:
    """A decorator that does not use `functools.wraps` still holds its function in a closure."""
    attributes = vars(function)
    yield from (attributes.get(name) for name in ("__wrapped__", "view_class", "cls"))
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # the cell is empty
            yield cell.cell_contents
