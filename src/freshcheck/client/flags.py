"""Builds a request from flags that follow curl's."""

from __future__ import annotations

import base64
import mimetypes
import os
import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any
from urllib.parse import quote, quote_plus

from ..errors import UsageError
from ..invocation import Invocation
from ..redaction import in_headers, is_identifier
from . import variables
from .outgoing import Part, multipart
from .request import Cookie, Request, to_bytes
from .variables import VARIABLE, Escape

_TOKEN = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_PART_OPTION = r';\s*(type|filename)=("[^"]*"|(?:(?!;\s*(?:type|filename)=).)*)'


def build_request(
    invocation: Invocation,
    path: str,
    *,
    method: str | None = None,
    headers: Sequence[str] = (),
    data: Sequence[str] = (),
    form: Sequence[str] = (),
    cookies: Sequence[str] = (),
    user: str | None = None,
    follow: bool = False,
    insecure: bool = False,
    data_raw: Sequence[str] = (),
    data_binary: Sequence[str] = (),
    data_urlencode: Sequence[str] = (),
    data_json: Sequence[str] = (),
    get: bool = False,
    head: bool = False,
    send: Sequence[str] = (),
    captured: Mapping[str, Any] = MappingProxyType({}),
) -> Request:
    """Read curl's flags. File names are relative to the invocation's folder.

    `${NAME}` is filled in from `captured`, escaped for its spot, or else from the environment.
    """
    has_data = bool(data or data_raw or data_binary or data_urlencode or data_json)
    if has_data and form:
        raise UsageError("-d and -F are two kinds of body.", next="Use one of them.")
    if head and (form or (has_data and not get)):
        raise UsageError("-I sends no body.", next="Add -G to put the data in the query.")
    if send and (form or head or (has_data and not get) or (method or "GET").upper() != "GET"):
        raise UsageError(
            "--send opens a WebSocket, which takes no method and no body.",
            next="Give the request a step of its own, with --then.",
        )
    if method is not None and not _TOKEN.fullmatch(method):
        raise UsageError(f"-X {method!r} is not an HTTP method.", next="For example: -X POST")
    flags = FlagReader(invocation, captured)
    given = [header for text in headers for header in flags.headers(text)]
    sent = [(name, value) for name, value in given if value is not None]
    named = {name.lower() for name, _ in given}

    target, body = flags.path(path), None
    if has_data:
        default = "application/json" if data_json else "application/x-www-form-urlencoded"
        media_type = next((v for name, v in sent if name.lower() == "content-type"), default)
        pieces = [flags.data(text, media_type) for text in data]
        pieces += [flags.data(text, media_type, binary=True) for text in data_binary]
        pieces += [flags.raw_data(text, media_type) for text in data_raw]
        pieces += map(flags.urlencoded, data_urlencode)
        if data_json:
            pieces.append(b"".join(map(flags.json, data_json)))
        body = b"&".join(pieces)
        if get:
            target = target.partition("#")[0]
            target += ("&" if "?" in target else "?") + body.decode("utf-8", "surrogateescape")
            body = None
        elif "content-type" not in named:
            sent.append(("Content-Type", default))
        if data_json and "accept" not in named:
            sent.append(("Accept", "application/json"))
    elif form:
        body, boundary = multipart([flags.part(text) for text in form])
        media_type = ", ".join(_take(sent, "content-type")) or "multipart/form-data"
        sent.append(("Content-Type", f"{media_type}; boundary={boundary}"))
    _check_length(sent, body)

    if user is not None:
        credentials = flags.user(user)
        if "authorization" not in named:
            sent.append(("Authorization", credentials))

    pairs, jar = flags.cookies(cookies)
    if pairs := _take(sent, "cookie") + pairs:
        sent.append(("Cookie", "; ".join(pairs)))

    messages = tuple(flags.fill(text, variables.for_body(text, "")) for text in send)
    secrets = {*flags.secrets, *in_headers(sent), *(cookie.value for cookie in jar)} - {""}
    return Request(
        path=target,
        method=(method or _default_method(body, head)).upper(),
        headers=tuple(sent),
        body=body,
        follow=follow,
        insecure=insecure,
        secrets=tuple(sorted(secrets, key=lambda secret: (-len(secret), secret))),
        jar=tuple(jar),
        omitted=tuple(name.lower() for name, value in given if value is None),
        messages=messages,
    )


def _default_method(body: bytes | None, head: bool) -> str:
    if head:
        return "HEAD"
    return "GET" if body is None else "POST"


class FlagReader:
    """Reads flag values, and remembers the secrets that pass through.

    A value is split before `${NAME}` is filled in, so that a variable which happens to start
    with `@` never names a file. Errors quote no values, as any of them may be a credential.
    """

    def __init__(self, invocation: Invocation, captured: Mapping[str, Any]) -> None:
        self._invocation, self._captured = invocation, captured
        self.secrets: set[str] = set()

    def path(self, text: str) -> str:
        """The path, with its variables filled in and a leading slash."""
        path = self.fill(text, variables.in_url)
        if re.match(r"[A-Za-z][A-Za-z0-9+.-]*://|(localhost|[\d.]+|\[[\d:]+\]):\d+(/|$)", path):
            url = re.fullmatch(r"(\w+://)?(?:[^/@]*@)?([^/?#]+)([^?#]*).*", text, re.S)
            example = f"{url[3] or '/'} --url {url[1] or 'http://'}{url[2]}" if url else "--url"
            raise UsageError(
                "The probe takes a path, not a full URL.",
                next=f"Name the server with --url: freshcheck probe {example}",
            )
        return path if path.startswith("/") else f"/{path}"

    def headers(self, text: str) -> list[tuple[str, str | None]]:
        """The headers of one `-H`, which may be `@FILE`. A value of None leaves a header out."""
        if not text.startswith("@"):
            return [self._header(text)]
        return [self._header(line) for line in self._lines(text[1:], "-H") if line.strip()]

    def data(self, text: str, media_type: str, *, binary: bool = False) -> bytes:
        """The body of one `-d`, which may be `@FILE`. Only `binary` keeps a file's line ends."""
        if not text.startswith("@"):
            return self.raw_data(text, media_type)
        content = self.read(text[1:], "-d")
        return content if binary else content.translate(None, b"\r\n")

    def raw_data(self, text: str, media_type: str) -> bytes:
        return to_bytes(self.fill(text, variables.for_body(text, media_type.lower())))

    def json(self, text: str) -> bytes:
        if text.startswith("@"):
            return self.read(text[1:], "--data-json")

        def in_json(value: str, before: str) -> str:
            return variables.in_json(value, before) if variables.open_quote(before) else value

        return to_bytes(self.fill(text, variables.in_json, in_json))

    def urlencoded(self, text: str) -> bytes:
        """One `--data-urlencode`: `CONTENT`, `NAME=CONTENT`, `@FILE` or `NAME@FILE`."""
        name, separator, rest = text.partition("=" if "=" in text else "@")
        if separator == "@":
            content = self.read(rest, "--data-urlencode")
        else:
            content = to_bytes(self.fill(rest if separator else text))
        prefix = self.fill(name, variables.in_form) + "=" if name and separator else ""
        return to_bytes(prefix + quote_plus(content))

    def part(self, text: str) -> Part:
        """The multipart field of one `-F`."""
        name, equals, rest = text.partition("=")
        if not name or not equals:
            raise UsageError("-F needs NAME=VALUE.", next="For example: -F photo=@ada.png")
        first = re.search(_PART_OPTION, rest)
        source = rest[: first.start()] if first else rest
        given = re.findall(_PART_OPTION, rest)
        options = {name: self.fill(value.strip('"')) for name, value in given}
        if source.startswith(("@", "<")):
            file = source[1:].strip('"')
            content = self.read(file, "-F")
            if source.startswith("@"):
                options.setdefault("filename", Path(self.fill(file)).name)
                guess = mimetypes.guess_type(options["filename"])[0]
                options.setdefault("type", guess or "application/octet-stream")
        else:
            content = to_bytes(self.fill(source))
        media_type = _legal(options.get("type", ""), "The type in -F") or None
        return self.fill(name), (options.get("filename"), content, media_type)

    def user(self, text: str) -> str:
        """The `Authorization` header for `-u`."""
        name, colon, password = self.fill(text).partition(":")
        if not colon:
            raise UsageError(
                "-u needs USER:PASSWORD, as freshcheck never prompts.",
                next="For example: -u 'ada:${PASSWORD}'",
            )
        # With no password, the name is an API key.
        self.secrets.add(password or name)
        return "Basic " + base64.b64encode(to_bytes(f"{name}:{password}")).decode()

    def cookies(self, texts: Iterable[str]) -> tuple[list[str], list[Cookie]]:
        """From each `-b`, the `NAME=VALUE` pairs that it spells out, or the cookies of its file."""
        pairs: list[str] = []
        jar: list[Cookie] = []
        for text in texts:
            if "=" in (filled := self.fill(text, variables.in_cookie)):
                pairs.append(_legal(filled.strip(), "-b"))
            elif text:
                found = list(_parse_jar(self._lines(text, "-b")))
                if not found:
                    raise UsageError(
                        f"-b: {text} holds no cookie that is still valid.",
                        next="Log in again and save the cookies, as `curl -c FILE` does.",
                    )
                jar += found
        return pairs, jar

    def _header(self, text: str) -> tuple[str, str | None]:
        """Read one header. As in curl, `Name:` leaves it out and `Name;` sends an empty one."""
        self._refuse_captured(text.partition(":")[0], "A header's name")
        escape = variables.in_cookie if text.lower().startswith("cookie:") else variables.as_text
        name, colon, value = self.fill(text, escape).partition(":")
        if not colon and name.endswith(";") and _TOKEN.fullmatch(name[:-1]):
            return name[:-1], ""
        if not colon or not _TOKEN.fullmatch(name):
            start = re.split(r"[\s:=]", text.strip())[0][:24]
            raise UsageError(
                f"-H {start!r}... needs a name without spaces, then a colon, then the value.",
                next="For example: -H 'Content-Type: application/json'",
            )
        return name, _legal(value.strip(" \t"), f"The header {name}") or None

    def fill(
        self,
        text: str,
        escape: Escape = variables.as_text,
        escape_variable: Escape = variables.as_text,
    ) -> str:
        """The text with each `${NAME}` filled in.

        `escape` is for captured values, and `escape_variable` for the environment's.
        """

        def value_of(match: re.Match[str]) -> str:
            escaped, name = match.groups()
            if escaped:
                return match[0][1:]
            if name in self._captured:
                return escape(self._captured[name], text[: match.start()])
            if name not in self._invocation.env:
                raise UsageError(
                    f"The request uses ${{{name}}}, which is not set.",
                    next=f"Export {name}. Or capture it in an earlier step, or write "
                    f"$${{{name}}} to send the text itself.",
                )
            value = self._invocation.env[name]
            if not is_identifier(name, value):
                self.secrets |= {value, quote(to_bytes(value)), quote(to_bytes(value), safe="")}
            return escape_variable(value, text[: match.start()])

        return VARIABLE.sub(value_of, text)

    def _refuse_captured(self, text: str, what: str) -> None:
        for name in variables.names_in(text):
            if name in self._captured:
                raise UsageError(
                    f"{what} cannot come from the captured ${{{name}}}.", next="Write it out."
                )

    def read(self, name: str, flag: str) -> bytes:
        """The content of a file that `flag` names, or standard input for `-`."""
        self._refuse_captured(name, "A file's name")
        if name == "-":
            return self._invocation.read_stdin()
        folder = self._invocation.folder
        try:
            return (folder / os.path.expanduser(self.fill(name))).read_bytes()
        except (OSError, ValueError) as error:
            raise UsageError(
                f"{flag}: cannot read {name!r}: {getattr(error, 'strerror', None) or error}.",
                next=f"Files are looked for in {folder.absolute()}.",
            ) from None

    def _lines(self, name: str, flag: str) -> list[str]:
        return re.split(r"\r?\n", self.read(name, flag).decode("utf-8-sig", "surrogateescape"))


def _legal(value: str, what: str) -> str:
    if _CONTROL.search(value):
        raise UsageError(
            f"{what} holds a line break or another control character.",
            next="Remove it. A value that came from a file often ends in a newline.",
        )
    return value


def _take(headers: list[tuple[str, str]], name: str) -> list[str]:
    """Remove a header, and return its values."""
    taken = [value for key, value in headers if key.lower() == name]
    headers[:] = [header for header in headers if header[0].lower() != name]
    return taken


def _check_length(headers: Iterable[tuple[str, str]], body: bytes | None) -> None:
    length = str(len(body or b""))
    if any(name.lower() == "content-length" and value != length for name, value in headers):
        raise UsageError(
            f"The header Content-Length does not match the body, which has {length} bytes.",
            next="Leave the header out: it is added for you.",
        )


def _parse_jar(lines: Iterable[str]) -> Iterator[Cookie]:
    """The cookies in a Netscape cookie file (`curl -c`) or in saved headers (`curl -D`)."""
    for line in lines:
        columns = _legal(line, "The cookie file").removeprefix("#HttpOnly_").split("\t")
        if header := re.match(r"(?i)set-cookie:\s*([^=;\s]+)=([^;]*)", line):
            yield Cookie(header[1], header[2].strip())
        elif len(columns) in (6, 7) and not columns[0].startswith("#"):
            domain, subdomains, path, _, expires, name, value = (*columns, "")[:7]
            if not (expires.isdecimal() and 0 < int(expires) < time.time()):
                dot = "." if subdomains == "TRUE" else ""
                yield Cookie(name, value.strip(), dot + domain.lstrip(".").lower(), path)
