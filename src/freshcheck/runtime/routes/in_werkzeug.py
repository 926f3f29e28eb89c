"""The routes of a Flask or Quart app, from Werkzeug's URL map."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from ...protocol import Route
from ..zones import Zones
from .views import METHODS, View

_PARAMETER = re.compile(r"<(?:[^>]*:)?(\w+)>")


def routes(app: Any, zones: Zones) -> Iterator[Route]:
    for rule in sorted(app.url_map.iter_rules(), key=_weights):
        if rule.websocket:
            continue
        view = View(app.view_functions.get(rule.endpoint))
        pattern = regex = ""
        for position, part in enumerate(_PARAMETER.split(rule.rule)):
            if position % 2:
                pattern += f"{{{part}}}"
                regex += f"(?P<{part}>{rule._converters[part].regex})"
            else:
                pattern, regex = pattern + part, regex + re.escape(part)
        methods = tuple(method for method in METHODS if method in (rule.methods or METHODS))
        yield Route(
            pattern, regex + "$", str(rule.endpoint), methods, view.handlers(zones), view.logs_out
        )


def _weights(rule: Any) -> list[int]:
    """At each part of a path, Werkzeug tries fixed text first, and then the narrowest converter."""
    weights = []
    for part in re.split(r"/(?![^<]*>)", rule.rule):
        converters = (rule._converters[name] for name in _PARAMETER.findall(part))
        weights.append(max((each.weight for each in converters), default=0))
    return weights
