"""Judges a value by the name that it stands beside: a variable, a header, a flag or a field."""

from __future__ import annotations

import functools
import re

from . import token_shapes

# These three are matched against a name in snake case.
_SECRET_NAME = re.compile(
    r"secret|token(?!iz)|passw|passphrase|passcode|credential|authorization|cookie|session"
    r"|signature|csrf|xsrf|jwt|(pass|pwd|key|auth|private|dsn|salt|otp)s?\d*(_|$)"
    r"|(^|_)(pw|psw|pswd|pin)\d*(_|$)|webhook_ur[il]$"
)
_HARMLESS_NAME = re.compile(
    r"_(type|kind|name|count|length|date|time|timeout|ttl|age|expires|at|in|host|port|method|mode"
    r"|algorithm|backend|driver|engine|provider|enabled|required|user|username|email)$"
    r"|(^|_)(idempotency|primary|foreign|sort|cache|partition|public|websocket)_key$"
    r"|(bypass|compass|monkey|turkey|hockey|hotkey)s?$|^(xdg_|desktop_|gdm)"
)
_IDENTIFYING_NAME = re.compile(
    r"(^|_)(user|username|login|name|email|slug|pk|id|uuid|guid|sha\d*|md5|digest|checksum|etag"
    r"|commit|revision|build|version)s?$"
)
# What a field with a secret's name holds when it is no secret: a state, a placeholder, a file to
# read, or a form's error message.
_HARMLESS_VALUE = re.compile(
    r"(?i:true|false|null|none|required|missing|invalid|expired|bearer|basic)?"
    r"|\$\{?[A-Za-z_]\w*\}?|[@<].*|[A-Z]\S*( \S+){2,}\."
)
_PLAIN_ROUTE = re.compile(r"(/([a-z]{1,15}([_-][a-z]{1,15})*|v\d))+/?")
# An IP address or this machine, bare or as a URL. Hiding one would hide the server's own URL.
ADDRESS = re.compile(
    r"(\w+://)?(([\w-]+\.)*localhost|\d{1,3}(\.\d{1,3}){3}|\[?::1?\]?)(:\d*)?/?", re.I
)


@functools.lru_cache(maxsize=512)  # every redactor of a run asks about the whole environment
def is_secret(name: str, value: str) -> bool:
    """Whether this value, under this name, is a secret: by the name, or by its own shape."""
    if _is_named_as_a_secret(name, value):
        return True
    return token_shapes.is_token(value) and not _IDENTIFYING_NAME.search(_snake_case(name))


@functools.lru_cache(maxsize=512)
def is_identifier(name: str, value: str) -> bool:
    """Whether the value only says who or what is meant, as a username or a row's id does."""
    if _is_named_as_a_secret(name, value):
        return False
    return bool(_IDENTIFYING_NAME.search(_snake_case(name)) or token_shapes.UUID.fullmatch(value))


def _is_named_as_a_secret(name: str, value: str) -> bool:
    snake = _snake_case(name)
    if not _SECRET_NAME.search(snake) or _HARMLESS_NAME.search(snake):
        return False
    if name in ("key", "keys") and re.fullmatch(r"[A-Za-z_.]+|\d+", value):
        return False  # the key of a mapping
    if snake.endswith("tokens") and value.isdigit():
        return False  # a count
    if snake.endswith(("_url", "_uri")) and _PLAIN_ROUTE.fullmatch(value):
        return False  # as OpenAPI's `tokenUrl`
    return not (_HARMLESS_VALUE.fullmatch(value) or ADDRESS.fullmatch(value))


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|\W+", "_", name).lower().strip("_")
