"""The routes in Django's URL resolver."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from importlib import import_module
from typing import Any

from ...protocol import Route
from ..zones import Zones
from .django_rows import Rows
from .views import View, methods_of


def routes(zones: Zones) -> list[Route]:
    apps = getattr(sys.modules.get("django.apps"), "apps", None)
    if not (apps and apps.ready):
        return []
    normalize = import_module("django.utils.regex_helper").normalize
    rows, found = Rows(), []
    try:
        for regex, spelled, entry in _entries(import_module("django.urls").get_resolver(), "", ""):
            view = View(entry.callback)
            try:
                spellings = normalize(spelled)
            except (NotImplementedError, ValueError):  # `reverse` cannot spell it either
                continue
            for text, names in spellings[:3]:
                if "|" in spelled and not text:
                    continue
                route = Route(
                    "/" + text % {name: f"{{{name}}}" for name in names},
                    "/" + regex,
                    entry.name or "",
                    _methods(entry.callback, view),
                    (*view.handlers(zones), *_default_template(entry.callback)),
                    view.logs_out,
                    rows.values(entry.callback, view, names),
                    rows.ends(entry.callback, view, names),
                )
                found.append(route)
    finally:
        import_module("django.db").connections.close_all()
    return found


def _entries(resolver: Any, prefix: str, spelled: str) -> Iterator[tuple[str, str, Any]]:
    """Each with the regex for its paths, and the one from which to spell a path."""
    for entry in resolver.url_patterns:
        own = own_spelled = entry.pattern.regex.pattern.removeprefix("^")
        if hasattr(entry.pattern, "language_prefix"):
            own, own_spelled = _languages(entry.pattern)
        if hasattr(entry, "url_patterns"):
            yield from _entries(entry, prefix + own, spelled + own_spelled)
        else:
            yield prefix + own, spelled + own_spelled, entry


def _languages(pattern: Any) -> tuple[str, str]:
    """`i18n_patterns` takes any language. For the default `en-us`, it serves `/en/`."""
    settings = import_module("django.conf").settings
    any_language = "(?:(?:{})/)".format("|".join(re.escape(code) for code, _ in settings.LANGUAGES))
    if not pattern.prefix_default_language:
        return any_language + "?", ""
    variant = import_module("django.utils.translation").get_supported_language_variant
    return any_language, re.escape(variant(settings.LANGUAGE_CODE)) + "/"


def _default_template(callback: Any) -> Iterator[tuple[str, str]]:
    """That of a generic view, which goes by its model, so that no source names it."""
    view_class, given = (
        getattr(callback, "view_class", None),
        getattr(callback, "view_initkwargs", {}),
    )

    def setting(name: str) -> Any:
        return given.get(name, getattr(view_class, name, None))

    model = setting("model") or getattr(setting("queryset"), "model", None)
    suffix, meta = setting("template_name_suffix"), getattr(model, "_meta", None)
    if meta and isinstance(suffix, str) and not setting("template_name"):
        yield "", f"{meta.app_label}/{meta.model_name}{suffix}.html"


def _methods(callback: Any, view: View) -> tuple[str, ...]:
    """Empty for a plain function, which gets every method."""
    if actions := getattr(callback, "actions", None):  # of a REST framework viewset
        return tuple(method.upper() for method in actions)
    if view_class := getattr(callback, "view_class", None):
        return methods_of(view_class)
    for function in view.functions:
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        if "request_method_list" in cells:  # `require_POST` and its like
            return tuple(cells["request_method_list"].cell_contents)
    return ()
