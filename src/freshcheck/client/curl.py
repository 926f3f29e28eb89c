"""Reads a browser's "Copy as cURL" into the keys of a step. Nothing is run, and no host is kept."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator
from typing import Any

from ..errors import UsageError
from . import origins
from .variables import ORIGIN, VARIABLE

_LISTS = {"-H": "headers", "--header": "headers", "-b": "cookies", "--cookie": "cookies"}
_LISTS |= {"-d": "data", "--data": "data", "--data-ascii": "data", "--json": "data_json"}
_LISTS |= {"--data-raw": "data_raw", "--data-binary": "data_binary"}
_LISTS |= {"--data-urlencode": "data_urlencode", "-F": "form", "--form": "form"}
_VALUES = {"-X": "method", "--request": "method", "-u": "user", "--user": "user", "--url": "url"}
_HEADERS = {"-A": "User-Agent", "--user-agent": "User-Agent", "-e": "Referer"}
_HEADERS |= {"--referer": "Referer"}
_SWITCHES = {"-L": "follow", "--location": "follow", "-k": "insecure", "--insecure": "insecure"}
_SWITCHES |= {"-G": "get", "--get": "get", "-I": "head", "--head": "head"}
_SWITCHES |= {"-g": "globoff", "--globoff": "globoff"}
_IGNORED = {"--compressed", "-s", "--silent", "-S", "--show-error", "-i"}
_IGNORED |= {"--include", "-v", "--verbose", "--path-as-is", "--http1.1", "--http2", "-N"}
# These describe the browser's connection or its cache, which would turn the answer into a 304.
_DROPPED = {"host", "connection", "content-length", "accept-encoding", "te", "if-none-match"}
_DROPPED |= {"if-modified-since", "sec-websocket-key", "sec-websocket-extensions", ""}

_PIECE = re.compile(
    r"""(?P<space>\s+)|(?P<continued>\\\r?\n)|'(?P<single>[^']*)'"""
    r"""|\$'(?P<ansi>(?:[^'\\]|\\.)*)'|"(?P<double>(?:[^"\\]|\\.)*)"|\\(?P<escaped>.)"""
    r"""|(?P<bare>(?:[^\s'"\\$|;&<>`]|\$(?!['(]))+)""",
    re.S,
)
_ANSI_ESCAPE = re.compile(r"(?:\\u[0-9a-fA-F]{4})+|\\x[0-9a-fA-F]{2}|\\[0-7]{1,3}|\\.", re.S)


def read(command: str) -> dict[str, Any]:
    """The keys of the step that sends what the curl command would."""
    words = split(command)
    if not words or words[0].lower() not in ("curl", "curl.exe"):
        raise _unreadable("it does not start with `curl`")
    keys: dict[str, Any] = {}
    for flag, value in _flags(words[1:]):
        if flag in _LISTS:
            keys.setdefault(_LISTS[flag], []).append(value)
        elif flag in _HEADERS:
            keys.setdefault("headers", []).append(f"{_HEADERS[flag]}: {value}")
        elif flag in _SWITCHES:
            keys[_SWITCHES[flag]] = True
        elif flag == "--url" and "url" in keys:
            raise _unreadable("it has more than one URL")
        elif flag in _VALUES:
            keys[_VALUES[flag]] = value
    if not (url := keys.pop("url", "")):
        raise _unreadable("it has no URL")
    if not keys.pop("globoff", False):
        # A browser escapes what curl would take for a range or a set.
        url = re.sub(r"\$(?=\\\{[A-Za-z_]\w*\\\})", "$$", url)
        url = re.sub(r"\\([][{}])", r"\1", url)
    url = url if "://" in url else f"http://{url}"
    try:
        keys["path"] = origins.path_of(url)
        adapted = [_for_our_server(header, url) for header in keys.pop("headers", ())]
    except ValueError:
        raise _unreadable("a URL in it is not valid") from None
    if headers := [header for header in adapted if header]:
        keys["headers"] = headers
    return keys


def split(command: str) -> list[str]:
    """The words, quoted as for bash or as for Windows' cmd.

    `${NAME}` is left to be filled in only where a shell would do that. A browser quotes it.
    """
    is_for_cmd = re.match(r'\s*curl(\.exe)? (--url )?\^"', command)
    if is_for_cmd:
        command = re.sub(r"\^\r?\n(\r?\n)?|\^(.)", lambda m: m[1] or m[2] or "", command)
    words: list[str] = []
    position, in_word = 0, False
    while position < len(command):
        piece = _PIECE.match(command, position)
        if piece is None:
            raise _unreadable(
                f"the {command[position]} at character {position + 1} is unclosed, or needs a shell"
            )
        position, kind = piece.end(), piece.lastgroup or ""
        if kind == "space":
            in_word = False
        elif kind != "continued":
            if not in_word:
                words.append("")
            text = _unquoted(kind, piece[kind])
            words[-1] += _as_text(text) if is_for_cmd or kind in ("single", "ansi") else text
            in_word = True
    return words


def _as_text(text: str) -> str:
    """Escape each `${NAME}`, so that it is sent as it stands."""
    return VARIABLE.sub(r"$\g<0>", text)


def _unquoted(kind: str, text: str) -> str:
    if kind == "double":
        return re.sub(r'\\(\$\{\w+\}|["\\$`])', lambda match: _as_text(match[1]), text)
    if kind == "ansi":
        return _ANSI_ESCAPE.sub(lambda match: _character(match[0]), text)
    return text


def _character(escape: str) -> str:
    """The text of an escape in `$'...'`. A character outside the BMP comes as two halves."""
    if not re.match(r"""\\([ux][0-9a-fA-F]|[0-3][0-7]*$|[abfnrtv\\'"])""", escape):
        return escape
    text = codecs.decode(escape, "unicode_escape")
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _flags(words: list[str]) -> Iterator[tuple[str, str]]:
    """Each flag with its value. A bare word is the value of `--url`."""
    pending = words[::-1]
    while pending:
        word = pending.pop()
        if not word.startswith("-"):
            yield "--url", word
            continue
        flag, rest = (word, "") if word.startswith("--") else (word[:2], word[2:])
        if flag in _LISTS or flag in _VALUES or flag in _HEADERS:
            if not (rest or pending):
                raise _unreadable(f"{flag} has no value")
            yield flag, rest or pending.pop()
        elif flag in _SWITCHES or flag in _IGNORED:
            if rest:
                pending.append(f"-{rest}")
            yield flag, ""
        else:
            raise _unreadable(f"freshcheck has no {flag.partition('=')[0][:30]}")


def _for_our_server(header: str, url: str) -> str:
    """The header as it is to be sent, or nothing if it is dropped.

    CSRF checks compare `Origin` and `Referer` with the host, which is now another.
    """
    name, _, value = (part.strip() for part in header.partition(":"))
    if name.lower() in _DROPPED:
        return ""
    if name.lower() in ("origin", "referer") and origins.same(value, url):
        path = origins.path_of(value) if name.lower() == "referer" else ""
        return f"{name}: ${{{ORIGIN}}}{path}"
    return header


def _unreadable(reason: str) -> UsageError:
    """The error for a bad command. It does not quote that, which holds the browser's cookies."""
    return UsageError(
        f"The curl command cannot be read: {reason}.",
        next='Pass one whole "Copy as cURL" as a single argument: --curl "$(pbpaste)"',
    )
