"""A request's path and query, without what looks like a secret."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, unquote_plus

from .. import redaction

_LONGEST = 500
_ONE_TIME = ("code", "state", "sig", "nonce", "ticket")


def public_target(request: Mapping[str, Any], path: str, query: str | bytes | None) -> str | None:
    """None if the path itself holds a token, as a link to reset a password does."""
    query = os.fsdecode(query or "")
    if len(path) + len(query) > _LONGEST or _holds_a_token(path):
        return None
    encoding = "utf-8"
    if "PATH_INFO" in request:
        path, encoding = request.get("SCRIPT_NAME", "") + path, "latin-1"
    query = "&".join(map(_without_a_secret, filter(None, query.split("&"))))
    return quote(path, safe="/:@+,=", encoding=encoding) + (f"?{query}" if query else "")


def _holds_a_token(text: str) -> bool:
    return bool(redaction.tokens_in(text, is_url=True))


def _without_a_secret(pair: str) -> str:
    name, _, value = map(unquote_plus, pair.partition("="))
    if _holds_a_token(name):
        return redaction.MASK
    is_secret = (
        redaction.is_secret(name, value) or _holds_a_token(value) or name.lower() in _ONE_TIME
    )
    # A value may be a URL with a query or a password of its own, as in `?next=`.
    if is_secret or "=" in value or re.search(r"://[^/]*@", value):
        return f"{quote(name)}={redaction.MASK}"
    return quote(pair, safe="%=+,:/@", errors="replace")
