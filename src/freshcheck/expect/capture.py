"""`--capture NAME=SUBJECT`, and the use of a captured value in a later expectation."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from ..client import variables
from ..client.response import Response
from ..errors import UsageError
from .expectation import Expectation, Outcome, parse
from .pattern import Matcher
from .subject import Subject, parse_subject, read_subject

_BEFORE_A_VALUE = re.compile(r"(==|!=|[<>]=?|\scontains|\smatches)\s*$")
_IN_A_VALUE = re.compile(
    r"""(==|!=|[<>]=?|\scontains|\s(?P<pattern>matches))\s*"(?:[^"\\]|\\.)*$"""
)


class Capture(NamedTuple):
    """One `--capture`: a value to take from an answer, and the name to keep it under.

    With a `pattern`, it keeps what that finds in the subject, or the first group of it.
    """

    name: str
    subject: Subject
    pattern: str | None = None

    @classmethod
    def parse(cls, text: str) -> Capture:
        name, equals, subject = text.partition("=")
        if not (equals and re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name.strip())):
            raise UsageError(
                "--capture needs NAME=SUBJECT, with a name of letters, digits and underscores.",
                next="For example: --capture 'id=$.id'",
            )
        if subject[read_subject(subject)[1] :].lstrip().startswith("matches"):
            search = parse(subject)
            return cls(name.strip(), search.subject, search.value)
        return cls(name.strip(), parse_subject(subject))

    @property
    def expectation(self) -> Expectation:
        """What holds when there is something to capture."""
        operator = "exists" if self.pattern is None else "matches"
        return Expectation("", self.subject, operator, self.pattern)

    def take(self, response: Response) -> Any:
        """The first match, or None if there is none."""
        matches = self.subject.select(response) or ()
        if self.pattern is None:
            return next(iter(matches), None)
        matcher = Matcher()
        for text in (each for each in matches if isinstance(each, str)):
            if found := matcher.find(self.pattern, text):
                return found[1 if found.groups() else 0]
        return None

    def failure(self, response: Response) -> Outcome | None:
        """The outcome to report if the answer has nothing to capture."""
        if self.take(response) is not None:
            return None
        matches = self.subject.select(response)
        if matches is None:
            note = self.subject.why_unreadable(response)
        else:
            note = "it is null" if matches and self.pattern is None else "nothing matches"
        return Outcome(f"capture {self.name}={self.subject}", False, note=note)


def fill(text: str, captured: Mapping[str, Any]) -> str:
    """An expectation or a subject, with each `${NAME}` replaced by its value as data."""

    def value_of(match: re.Match[str]) -> str:
        escaped, name = match.groups()
        if escaped:
            return match[0][1:]
        if name not in captured:
            raise UsageError(
                f"`{text}` uses ${{{name}}}, which no earlier step captures.",
                next=f"Add --capture '{name}=...' to one, or write $${{{name}}} to mean the text.",
            )
        return _escaped(captured[name], text[: match.start()])

    return variables.VARIABLE.sub(value_of, text)


def _escaped(value: Any, before: str) -> str:
    """The value, spelled for the spot that follows the text `before`."""
    in_string = _IN_A_VALUE.search(before)
    if (in_string and in_string["pattern"]) or before.rstrip().endswith(" matches"):
        return variables.in_json(re.escape(variables.as_text(value)), before)
    in_selector = re.match(r"(\w+=)?\s*css\s", before) and not _BEFORE_A_VALUE.search(before)
    if in_selector and not in_string:
        return re.sub(r"[^\w-]", lambda found: f"\\{ord(found[0]):06x}", variables.as_text(value))
    return variables.in_json(value, before)
