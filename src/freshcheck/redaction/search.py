"""Finds the secrets in a request, an answer, a command line or running text."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any
from urllib.parse import unquote_plus

from .naming import is_secret
from .token_shapes import tokens_in

Pairs = Iterable[tuple[str, str]]

SHORTEST_COOKIE = 12  # a shorter one is a preference
_BODY_SEARCHED = 256 * 1024

# In an object with a secret's name, these keys hold the secret itself.
_INNER_KEYS = ("value", "id", "data", "access", "refresh", "key")
RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+=-]{12,}")

#: A field in JSON, in a form or in a query.
FIELD = re.compile(
    r"""(?<![\w-])(?P<head>(?P<name>[\w-]+)(?:(?P<json>"\s*:\s*")|=))"""
    r"""(?P<value>(?(json)(?:[^"\\]|\\.)+|[^"&\s]+))"""
)
# Where a secret stands in running text, such as a log. A pattern with no `name` always finds one.
PLACES = (
    re.compile(r"(?i:authorization\W{1,6}(?:basic|token)|\bbearer) (?P<value>[\w.~+/=-]{8,})"),
    # JSON, a Python dict or a keyword argument
    re.compile(
        r"""(?<![\w-])(?P<name>[\w-]+)(?:["']\s*:\s*|=)(?P<quote>["'])"""
        r"""(?P<value>(?:(?!(?P=quote))[^\\\n]|\\.)+)"""
    ),
    # A query, a flag or a variable
    re.compile(
        r"""(?:[?&]|(?<![\w-])(?=--|[A-Z_\d]+=))(?P<name>[\w-]+)="""
        r"""(?P<value>[^\s"'`&()\[]+)(?=[\s"'`&)]|$)"""
    ),
    re.compile(r"""(?<!\S)(?P<name>--[\w-]+) (?P<value>[^\s"'`()\[-][^\s"'`()]*)"""),
    # A form or a structured log line, but not `login(password=password)` in a traceback
    re.compile(r"""(?<![^\s"'])(?P<name>[\w-]+)=(?P<value>[^\s"'&;,()\[]+)(?=[\s"'&;]|$)"""),
    # A header or a label, but not `token: Optional` or `InvalidToken: Signature has expired`
    re.compile(r"(?<![\w-])(?P<name>[\w-]+): (?![A-Za-z.]+(?![\w=-]))(?P<value>[\w.~+/=-]{8,})"),
    # A hidden input or a meta tag
    re.compile(
        r"""name=["'](?P<name>[\w-]+)["'][^<>]{0,200}?(?:value|content)=["'](?P<value>[^"']+)"""
    ),
)
# The second colon is that of a test's name, as in `TestSession::test_ends`.
_ARGUMENT = re.compile(
    r"""(?i)(?<![\w-])([\w-]+)["']?(?:=|:(?!:))\s*(?:bearer |basic |token )?"""
    r"""(?=["']([^"']+)|([^\s"'&]+))"""
)
_COOKIE_HEADER = re.compile(r"""(?i)cookie:([^"']+)""")
_SHELL_WORD = re.compile(r"""'([^']*)'|"([^"]*)"|(\S+)""")


def in_headers(headers: Pairs) -> Iterator[str]:
    """The secrets in a request's headers, with and without their scheme."""
    for name, value in headers:
        if not is_secret(name, value):
            yield from tokens_in(value) if "://" in value else ()
            continue
        yield value
        if name.lower() == "cookie":
            yield from _cookies(value)
        else:
            yield value.partition(" ")[2].strip()


def in_request(path: str, body: bytes | None) -> set[str]:
    """The secrets in a request's path, query and body."""
    text = (body or b"")[:_BODY_SEARCHED].decode(errors="replace")
    fields = (field for part in (path, text) for field in FIELD.finditer(part))
    found = {field["value"] for field in fields if holds_a_secret(field)}
    found.update(tokens_in(path, is_url=True), tokens_in(text))
    return found | set(map(unquote_plus, found))


def in_answer(headers: Pairs, text: str, parsed: Any = None) -> set[str]:
    """The secrets in a response: its headers, its body as `text`, and its body as `parsed` JSON."""
    found = set(in_text(text[:_BODY_SEARCHED]))
    # In a larger answer, a field that gets shown is still hidden by its name.
    if len(text) <= _BODY_SEARCHED:
        found.update(_in_json(parsed, ""))
    for name, value in headers:
        if name.lower() == "set-cookie":
            cookies = _cookies(value.partition(";")[0])
            found.update(cookie for cookie in cookies if len(cookie) >= SHORTEST_COOKIE)
        else:
            found.update(in_headers([(name, value)]), in_text(value))
    return found - {""}


def in_arguments(words: Sequence[str]) -> set[str]:
    """The secrets in a command's arguments."""
    # One word may be a whole command line, as after `sh -c`.
    lines = [["".join(parts) for parts in _SHELL_WORD.findall(word)] for word in words]
    pairs = [pair for line in (words, *lines) for pair in itertools.pairwise(line)]
    found = {secret for flag, value in pairs for secret in _after_flag(flag, value)}
    for word in words:
        found.update(_after_flag(*word.partition("=")[::2]), tokens_in(word))
        found.update(secret for line in _COOKIE_HEADER.findall(word) for secret in _cookies(line))
        found.update(a or b for name, a, b in _ARGUMENT.findall(word) if is_secret(name, a or b))
    return {secret for secret in found if secret and not secret.startswith("$")}


def in_text(text: str) -> Iterator[str]:
    """The values that stand beside a secret's name. A token needs no finding to be hidden."""
    for place in PLACES:
        yield from (match["value"] for match in place.finditer(text) if holds_a_secret(match))


def _in_json(value: Any, name: str) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _in_json(item, inner_name(name, key, item))
    elif isinstance(value, list):
        for item in value:
            yield from _in_json(item, name)
    elif type(value) in (str, int) and is_secret(name, str(value)):
        yield str(value)


def inner_name(outer: str, key: str, item: Any) -> str:
    """The name to judge `item` by: in `{"token": {"value": ...}}` that is the outer one."""
    inherits = key in _INNER_KEYS or (isinstance(item, str) and RANDOM.fullmatch(item))
    if inherits and is_secret(outer, "any"):
        return outer
    return key


def holds_a_secret(match: re.Match[str]) -> bool:
    return is_secret(match.groupdict().get("name", "secret"), match["value"])


def _after_flag(flag: str, value: str) -> Iterator[str]:
    """A short flag means other things to other tools, so its value must have the shape too."""
    if not flag.startswith("-") or value.startswith("-"):
        return
    if flag in ("-u", "-a", "--user"):
        name, colon, password = value.partition(":")
        if colon and not password.startswith(("//", ":")):
            yield password or name
    elif flag in ("-b", "--cookie"):
        yield from _cookies(value)
    elif is_secret(flag, value):
        yield value


def _cookies(line: str) -> Iterator[str]:
    return (pair.partition("=")[2].strip(' "') for pair in line.split(";"))
