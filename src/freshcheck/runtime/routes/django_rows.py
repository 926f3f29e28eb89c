"""Values for a Django route's parameters, from the rows of the models that its view uses."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from importlib import import_module
from types import FunctionType, ModuleType
from typing import Any

from .views import View

_ROWS = 5


class Rows:
    """It only reads, and asks for each column once."""

    def __init__(self) -> None:
        self._models = import_module("django.db.models")
        self._known = import_module("django.apps").apps.get_models()
        self._columns: dict[tuple[type, str], list[str]] = {}

    def values(
        self, callback: Any, view: View, names: Sequence[str]
    ) -> tuple[tuple[str, str], ...]:
        """Pairs of a parameter and a value, the likeliest first."""
        columns = self._columns_of(callback, view, names)
        return tuple(dict.fromkeys((name, value) for name, column in columns for value in column))

    def ends(self, callback: Any, view: View, names: Sequence[str]) -> tuple[tuple[str, str], ...]:
        """Those of the oldest rows, and then of the newest. One is likely to be another user's."""
        columns = [pair for pair in self._columns_of(callback, view, names) if pair[1]]
        pairs = ((name, column[end]) for end in (-1, 0) for name, column in columns)
        return tuple(dict.fromkeys(pairs))

    def _columns_of(
        self, callback: Any, view: View, names: Sequence[str]
    ) -> Iterator[tuple[str, list[str]]]:
        used = list(dict.fromkeys(self._used_by(callback, view))) if names else []
        for name in names:
            for model, field in list(self._columns_for(name, used))[:3]:
                yield name, self._column(model, field)

    def _used_by(self, callback: Any, view: View) -> Iterator[Any]:
        arguments = getattr(callback, "view_initkwargs", {})
        owners = [*view.classes, *view.instances, getattr(callback, "model_admin", None)]
        things = [*arguments.values()]
        for attributes in (getattr(owner, "__dict__", {}) for owner in owners):
            things += [attributes.get("model"), attributes.get("queryset")]
        methods = [each for owner in view.classes for each in vars(owner).values()]
        named = [thing for each in (*view.functions, *methods) for thing in _named_by(each)]
        # A view often leaves the lookup to a helper.
        things += [*named, *(thing for each in named for thing in _named_by(each))]
        for thing in things:
            if issubclass(type(thing), self._models.QuerySet):
                yield thing.model
            elif issubclass(type(thing), type) and thing in self._known:
                yield thing

    def _columns_for(self, name: str, used: Sequence[Any]) -> Iterator[tuple[Any, str]]:
        """As in `slug`, `page_id` or `page`, and otherwise the primary key."""
        owner, _, field = name.rpartition("_")
        for model in self._known:
            if model._meta.model_name == owner.replace("_", "") and _has(model, field):
                yield model, field
        yield from ((model, name) for model in used if _has(model, name))
        yield from ((model, "pk") for model in self._known if model._meta.model_name == name)
        if field in ("id", "pk") or field.isdigit():  # an unnamed group is `_0`
            likeliest = sorted(used, key=lambda model: not model._meta.model_name.endswith(owner))
            yield from ((model, "pk") for model in likeliest)

    def _column(self, model: Any, field: str) -> list[str]:
        """The values of its newest rows, and last that of its oldest."""
        if (model, field) not in self._columns:
            self._columns[model, field] = []
            # The table may not exist yet, and a manager may need a request.
            with contextlib.suppress(Exception):
                column = model._default_manager.values_list(field, flat=True)
                rows = [*column.order_by("-pk")[:_ROWS], *column.order_by("pk")[:1]]
                self._columns[model, field] = [str(v) for v in rows if v not in (None, "")]
        return self._columns[model, field]


def _has(model: Any, field: str) -> bool:
    return field == "pk" or any(field in (f.name, f.attname) for f in model._meta.concrete_fields)


def _named_by(function: Any) -> list[Any]:
    """The globals that a function names, and what it names in those that are modules."""
    if type(function) is not FunctionType:
        return []
    names = function.__code__.co_names
    found = [function.__globals__.get(name) for name in names]
    modules = [each for each in found if type(each) is ModuleType]
    return found + [vars(module).get(name) for module in modules for name in names]
