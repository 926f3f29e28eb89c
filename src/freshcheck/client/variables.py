"""`${NAME}` in a step, and the escaping that keeps a captured value from becoming syntax."""

from __future__ import annotations

import html
import json
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import quote, quote_plus

#: The first group is a second `$`, which makes the rest plain text.
VARIABLE = re.compile(r"\$(\$?)\{([A-Za-z_][A-Za-z0-9_]*)\}")
#: Always filled in, with the scheme, host and port of the server that is asked.
ORIGIN = "FRESHCHECK_ORIGIN"

#: Spells a JSON value for its spot, given the text before that spot.
Escape = Callable[[Any, str], str]

_CLOSED_STRING = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|(["']).*""", re.S)


def names_in(text: str) -> list[str]:
    return [name for escaped, name in VARIABLE.findall(text) if not escaped]


def as_text(value: Any, before: str = "") -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def in_url(value: Any, before: str) -> str:
    text = quote(as_text(value), safe="", errors="replace")
    return text.replace(".", "%2E") if text in (".", "..") else text


def in_form(value: Any, before: str) -> str:
    return quote_plus(as_text(value), errors="replace")


def in_cookie(value: Any, before: str) -> str:
    return as_text(value).replace(";", "%3B")


def in_xml(value: Any, before: str) -> str:
    return html.escape(as_text(value))


def in_json(value: Any, before: str) -> str:
    """Spell a value for JSON. In a string it is part of that, and elsewhere it keeps its type."""
    mark = open_quote(before)
    if not mark:
        return json.dumps(value)
    text = json.dumps(as_text(value))[1:-1]
    if mark == "'":  # in a JSONPath
        return text.replace('\\"', '"').replace("'", "\\'")
    return text


def open_quote(text: str) -> str:
    """The quotation mark that is open at the end of the text, if one is."""
    return "".join(_CLOSED_STRING.findall(text))


def for_body(text: str, media_type: str) -> Escape:
    """The escaping for a body or a message that is written as `text`."""
    if "json" in media_type or text.lstrip().startswith(("{", "[")):
        return in_json
    if "x-www-form-urlencoded" in media_type:
        return in_form
    if "xml" in media_type or "html" in media_type:
        return in_xml
    return as_text
