"""Finds credentials by where they stand: in a request, a command line or an answer."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from urllib.parse import unquote_plus

from .request import Request, names_a_credential
from .response import Response

_BODY_SEARCHED = 256 * 1024
_KEY = re.compile(r"(?i)(^|[-_])key$")
# The second colon is that of a test's name, as in `TestSession::test_ends`.
_ARGUMENT = re.compile(
    r"""(?i)(?<![\w-])([\w-]+)["']?(?:=|:(?!:))\s*(?:bearer |basic |token )?"""
    r"""(?=["']([^"']+)|([^\s"'&]+))"""
)
_COOKIES = re.compile(r"""(?i)cookie:([^"']+)""")
_URL_PASSWORD = re.compile(r"://[^/\s:]*:([^/\s@]+)@")
_SHELL_WORD = re.compile(r"""'([^']*)'|"([^"]*)"|(\S+)""")
# A field in JSON, in a form or in a query.
FIELD = re.compile(
    r"""(?<![\w-])(?P<head>(?P<key>[\w-]+)(?:(?P<json>"\s*:\s*")|=))"""
    r"""(?P<value>(?(json)(?:[^"\\]|\\.)+|[^"&\s]+))"""
)
_ABOUT_ONE = re.compile(
    r"([-_]|(?=[A-Z]))(?i:type|kind|name|count|length|date|time|expires|at|in)$"
)


def is_secret(field: re.Match[str]) -> bool:
    """For a match of `FIELD`. `token_type` is about a credential, and is none."""
    named = names_a_credential(field["key"]) and not _ABOUT_ONE.search(field["key"])
    return bool(named) and not field["value"].startswith(("@", "<"))


def in_request(request: Request) -> set[str]:
    """Those in its query and its body."""
    body = (request.body or b"")[:_BODY_SEARCHED].decode(errors="replace")
    fields = (field for text in (request.path, body) for field in FIELD.finditer(text))
    found = {field["value"] for field in fields if is_secret(field)}
    return found | set(map(unquote_plus, found))


def in_arguments(words: Sequence[str]) -> set[str]:
    # One word may be a whole command line, as after `sh -c`.
    lines = [["".join(parts) for parts in _SHELL_WORD.findall(word)] for word in words]
    pairs = [pair for line in (words, *lines) for pair in itertools.pairwise(line)]
    found = {secret for flag, value in pairs for secret in _after(flag, value)}
    for word in words:
        found.update(_after(*word.partition("=")[::2]), _URL_PASSWORD.findall(word))
        found.update(secret for line in _COOKIES.findall(word) for secret in _cookies(line))
        found.update(a or b for name, a, b in _ARGUMENT.findall(word) if _names_one(name))
    return {secret for secret in found if secret and not secret.startswith("$")}


def in_answers(responses: Iterable[Response]) -> set[str]:
    """The values of the cookies that they set."""
    headers = (header for response in responses for header in response.headers)
    lines = (value.partition(";")[0] for name, value in headers if name.lower() == "set-cookie")
    return {secret for line in lines for secret in _cookies(line)}


def _after(flag: str, value: str) -> Iterator[str]:
    """A short flag means other things to other tools, so its value must have the shape too."""
    if not flag.startswith("-") or value.startswith("-"):
        return
    if flag in ("-u", "-a", "--user"):
        name, colon, password = value.partition(":")
        if colon and not password.startswith(("//", ":")):
            yield password or name
    elif flag in ("-b", "--cookie"):
        yield from _cookies(value)
    elif _names_one(flag):
        yield value


def _cookies(line: str) -> Iterator[str]:
    return (pair.partition("=")[2].strip(' "') for pair in line.split(";"))


def _names_one(name: str) -> bool:
    return bool(names_a_credential(name) or _KEY.search(name))
