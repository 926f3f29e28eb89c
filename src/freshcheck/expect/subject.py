"""The part of a response that an expectation, a comparison or a mask is about."""

from __future__ import annotations

import enum
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..client import origins
from ..client.response import Response
from ..client.values import Location
from ..errors import UsageError
from . import css, jsonpath

_SUBJECTS = (
    "A subject is a JSONPath such as $.email, status, header NAME, body, css SELECTOR, url, log, "
    "mail JSONPATH or effects JSONPATH."
)
_ATTRIBUTE = re.compile(r"\s+@([\w:.-]+)$")
_FIRST_KEYS = re.compile(
    r"""\$(?P<jobs>\.in_jobs|\[["']in_jobs["']\])?(?:(?:\.|\[["'])(?P<key>\w+)(?!\w|["']\s*,))?"""
)
_WORD = re.compile(r"(status|body|header|css|url|log|mail|effects)(?![^\s=!<>])")
_PATH_END = re.compile(r"[=!<>~]|\s+(?![\s.\[])")
# `>` is also the child combinator. It compares only before something no selector starts with.
_SELECTOR_END = re.compile(
    r"""[=!<]|>(?==|\s*(?:["']|-?\d))|\s(?:contains|matches|exists|absent)(?![\w.#:-])"""
    r"""|\s\w+\s+["']"""
)


class SubjectKind(enum.Enum):
    JSON = "$"
    STATUS = "status"
    HEADER = "header"
    BODY = "body"
    CSS = "css"
    URL = "url"
    LOG = "log"
    MAIL = "mail"
    EFFECTS = "effects"


class Subject(NamedTuple):
    """A part of an answer, such as `$.email` or `header Location`.

    `argument` is the JSONPath, the header's name, or the selector with any `@ATTRIBUTE`.
    """

    kind: SubjectKind
    argument: str = ""

    @property
    def text(self) -> str:
        if self.kind is SubjectKind.JSON:
            return self.argument
        return f"{self.kind.value} {self.argument}".strip()

    def __str__(self) -> str:
        return self.text

    @property
    def selector(self) -> str:
        return _ATTRIBUTE.sub("", self.argument)

    @property
    def about_status(self) -> bool:
        """Whether naming this subject shows that an answer outside 2xx may be meant."""
        return self.text.lower() in ("status", "header location")

    def select(self, response: Response) -> list[Any] | None:
        """The matching values; None if the body is not the JSON or the HTML that it needs."""
        found = self.locate(response)
        return None if found is None else [value for _, value in found]

    def locate(self, response: Response) -> list[tuple[Location, Any]] | None:
        """As `select`, with the location of each value."""
        if self.kind is SubjectKind.JSON:
            return jsonpath.find(self.argument, response.json) if response.is_json else None
        if self.kind is SubjectKind.CSS:
            if not response.is_html:
                return None
            if attribute := _ATTRIBUTE.search(self.argument):
                texts = css.attributes(self.selector, attribute[1], response.text)
            else:
                texts = css.texts(self.argument, response.text)
            return [((self.text,), text) for text in texts]
        if self.kind is SubjectKind.URL:
            # The server's own port differs from run to run.
            return [(("url",), response.url if response.left else origins.path_of(response.url))]
        if self.kind is SubjectKind.LOG:
            return None if response.log is None else [(("log",), response.log)]
        if self.kind is SubjectKind.MAIL:
            if response.mail is None:
                return None
            found = jsonpath.find(self.argument or "$", response.mail)
            return [(("mail", *location), value) for location, value in found]
        if self.kind is SubjectKind.EFFECTS:
            if response.effects is None:
                return None
            found = jsonpath.find(self.argument or "$", response.effects.to_json())
            return [(("effects $", *location[1:]), value) for location, value in found]
        if self.kind is SubjectKind.HEADER:
            value = response.header(self.argument)
            return [] if value is None else [(header_location(self.argument), value)]
        if self.kind is SubjectKind.BODY:
            return [(("body",), response.text)]
        return [(("status",), response.status)]

    def why_unwatched(self, response: Response) -> str:
        """For `effects`, why what it selects may lack something. Otherwise empty."""
        if self.kind is not SubjectKind.EFFECTS:
            return ""
        effects = response.effects
        if effects is None:
            return "only a server that freshcheck is attached to records effects"
        keys = _FIRST_KEYS.match(self.argument)
        key = keys["key"] if keys else None
        if keys and keys["jobs"]:
            if effects.in_jobs is None:
                return "no job was followed into a worker"
            effects = effects.in_jobs
        elif key == "unwatched":
            return ""
        if key == "rows" and not all(part.has_values for part in effects.parts):
            return "only a sandbox records the values of rows"
        if key:
            return effects.unwatched.get(key, "")
        return next(iter(effects.unwatched.values()), "")

    def why_unreadable(self, response: Response) -> str:
        """Why `select` gave None."""
        if self.kind is SubjectKind.LOG:
            return "only a server that freshcheck runs in the background has a log"
        if self.kind is SubjectKind.CSS:
            return "the body is not HTML"
        if self.kind is SubjectKind.EFFECTS:
            return self.why_unwatched(response)
        if self.kind is SubjectKind.MAIL:
            return "only a sandbox catches mail"
        return f"the body is not JSON: {response.json.reason}"


def header_location(name: str) -> Location:
    return (f"header {name.title()}",)


def parse_subject(text: str) -> Subject:
    """A subject that stands alone, as in `--changed SUBJECT`."""
    subject, end = read_subject(text)
    if text[end:].strip():
        raise mistake(
            "Expected only a subject",
            text,
            skip_space(text, end),
            "Leave out the rest, or pass the whole to --expect.",
        )
    return subject


def read_subject(text: str) -> tuple[Subject, int]:
    """The subject that a text starts with, and the offset of its end."""
    start = skip_space(text, 0)
    if text.startswith("$", start):
        return _read_path(text, start)
    word = _WORD.match(text, start)
    if not word:
        raise mistake("Expected a subject", text, start, _subject_hint(text[start:]))
    kind = SubjectKind(word[0])
    if kind is SubjectKind.HEADER:
        return _read_header(text, skip_space(text, word.end()))
    if kind is SubjectKind.CSS:
        return _read_selector(text, skip_space(text, word.end()))
    takes_a_path = kind in (SubjectKind.MAIL, SubjectKind.EFFECTS)
    if takes_a_path and text.startswith("$", skip_space(text, word.end())):
        path, end = _read_path(text, skip_space(text, word.end()))
        return Subject(kind, path.argument), end
    return Subject(kind), word.end()


def mistake(problem: str, text: str, offset: int, hint: str) -> UsageError:
    """An error that shows the text, with a caret under the mistake."""
    shown = "".join(character if character.isprintable() else " " for character in text)
    return UsageError(f"{problem}:\n  {shown}\n  {' ' * offset}^", next=hint)


def skip_space(text: str, offset: int) -> int:
    return len(text) - len(text[offset:].lstrip())


def _read_path(text: str, start: int) -> tuple[Subject, int]:
    end = _find_end(text, start, _PATH_END)
    path = text[start:end].rstrip()
    if found := jsonpath.mistake_in(path):
        problem, offset = found
        raise mistake(
            f"Not a JSONPath ({problem})",
            text,
            start + offset,
            "For example: $.items[0].id, $['odd-key'] or $.items[?@.qty > 1].id",
        )
    return Subject(SubjectKind.JSON, path), end


def _read_header(text: str, start: int) -> tuple[Subject, int]:
    name = re.compile(r"[#$%&*+.^_`|~0-9A-Za-z-]+(?![^\s=!<>])").match(text, start)
    if not name:
        raise mistake(
            "Expected a header's name, without quotes or a colon",
            text,
            start,
            'For example: header Content-Type contains "json"',
        )
    return Subject(SubjectKind.HEADER, name[0]), name.end()


def _read_selector(text: str, start: int) -> tuple[Subject, int]:
    end = _find_end(text, start, _SELECTOR_END)
    selector = text[start:end].rstrip()
    if not css.is_selector(_ATTRIBUTE.sub("", selector)):
        raise mistake("Not a CSS selector", text, start, 'For example: css ul > li contains "Ada"')
    return Subject(SubjectKind.CSS, selector), end


def _find_end(text: str, start: int, end: re.Pattern[str]) -> int:
    return next((i for i in _top_level(text, start) if end.match(text, i)), len(text))


def _top_level(text: str, start: int) -> Iterator[int]:
    """The offsets that are outside brackets and quotes, and not escaped."""
    opened: list[int] = []
    escaped = False
    for offset, character in enumerate(text[start:], start):
        inside = text[opened[-1]] if opened else None
        if escaped or character == "\\":
            escaped = not escaped
        elif inside in ("'", '"'):
            if character == inside:
                opened.pop()
        elif inside and character in ")]":
            opened.pop()
        else:
            if not inside:
                yield offset
            if character in "([\"'":
                opened.append(offset)
    if opened:
        raise mistake(f"This {text[opened[-1]]} is never closed", text, opened[-1], "Close it.")


def _subject_hint(text: str) -> str:
    name = re.match(r"\.?([A-Za-z_][\w.]*)", text)
    if name and name[0].lower() in ("status", "header", "body", "css"):
        return f"Write {name[0].lower()} in lower case, and a space after it."
    if name and not re.match(r"(?i)status_?code|headers?\b", text):
        return f"For the JSON field, write $.{name[1]} in single quotes. {_SUBJECTS}"
    return _SUBJECTS
