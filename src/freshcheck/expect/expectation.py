"""Expectations: `SUBJECT OPERATOR [VALUE]`, parsed and held against a response.

Where a choice was open, the rule is the one that cannot pass by accident: nothing matched is a
failure, and of several matches every one must hold.
"""

from __future__ import annotations

import difflib
import json
import operator
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..client import values
from ..client.request import to_bytes
from ..client.response import Response
from .pattern import Matcher, PatternError, compile_pattern
from .subject import Subject, SubjectKind, mistake, read_subject, skip_space

OPERATORS = ("==", "!=", "<", "<=", ">", ">=", "contains", "matches", "exists", "absent")

_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_MEANT = {"=": "==", "===": "==", "is": "==", "eq": "==", "equals": "==", "<>": "!=", "!==": "!="}
_MEANT |= {"=>": ">=", "=<": "<=", "=~": "matches", "~": "matches", "~=": "matches"}
_MEANT |= {"has": "contains", "includes": "contains", "missing": "absent", "present": "exists"}
_TEXTS = (SubjectKind.BODY, SubjectKind.LOG)
_FINAL_STATUSES = range(200, 600)


@dataclass(frozen=True)
class Outcome:
    """Whether one expectation held of one answer.

    `actual` is the match, or a list of several. `found` tells no match from `null`.
    """

    expect: str
    passed: bool
    actual: Any = None
    found: bool = False
    note: str = ""
    step: int = 0  # its number, in a scenario of several
    conclusive: bool = True  # False if it did not pass only because the subject is not known


class Expectation(NamedTuple):
    """One `--expect`, parsed. `text` is as it was written."""

    text: str
    subject: Subject
    operator: str
    value: Any = None

    @property
    def is_about_presence(self) -> bool:
        return self.operator in ("exists", "absent", "contains", "matches")

    @property
    def about_status(self) -> bool:
        """Whether this lifts the rule that an answer outside 2xx fails."""
        return self.subject.about_status

    def check(self, response: Response) -> Outcome:
        """Hold the expectation against an answer.

        Raises UsageError if a regular expression runs away: that is no pass and no failure.
        """
        if reason := self.subject.why_unwatched(response):
            return Outcome(self.text, False, note=f"proves nothing: {reason}", conclusive=False)
        matches = self.subject.select(response)
        if matches is None:
            return Outcome(self.text, False, note=self.subject.why_unreadable(response))
        takes_value = self.operator not in ("exists", "absent")
        if self.subject.kind in _TEXTS and not takes_value and matches == [""]:
            matches = []
        if not matches:
            passed = self.operator == "absent"
            return Outcome(self.text, passed, note="" if passed else "nothing matches")
        passed, note = self._judge(matches) if takes_value else (self.operator == "exists", "")
        return Outcome(self.text, passed, self._actual(matches), True, note)

    def holds_of(self, value: Any) -> bool:
        """Whether it would hold if `value` were the subject's only match."""
        if self.operator in ("exists", "absent"):
            return self.operator == "exists"
        return self._holds(value, Matcher())

    def _judge(self, matches: list[Any]) -> tuple[bool, str]:
        """Whether it holds of these matches, and if not, a note on why."""
        matcher = Matcher()
        failing = [match for match in matches if not self._holds(match, matcher)]
        # Looking for text on a page is a search, so one element is enough.
        if self.subject.kind is SubjectKind.CSS and self.operator in ("contains", "matches"):
            if len(failing) < len(matches):
                return True, ""
            return False, self._type_note(failing[0])
        if not failing:
            return True, ""
        notes = [self._type_note(failing[0])]
        if len(matches) > 1:
            notes.insert(0, f"fails for {len(failing)} of {len(matches)} matches; all must hold")
        return False, "; ".join(filter(None, notes))

    def _holds(self, actual: Any, matcher: Matcher) -> bool:
        if self.operator in ("==", "!="):
            return values.equal(actual, self.value) == (self.operator == "==")
        if self.operator == "contains":
            return _contains(actual, self.value)
        if values.type_of(actual) != values.type_of(self.value):
            return False
        if self.operator == "matches":
            return matcher.matches(self.value, actual)
        return bool(_ORDERINGS[self.operator](actual, self.value))

    def _type_note(self, actual: Any) -> str:
        found, wanted = values.type_of(actual), values.type_of(self.value)
        if found == wanted or (self.operator == "contains" and found in ("array", "object")):
            return ""
        return f"types differ: found {found}, expected {wanted}"

    def _actual(self, matches: list[Any]) -> Any:
        if self.subject.kind in _TEXTS:
            position = matches[0].find(self.value) if isinstance(self.value, str) else 0
            return values.excerpt(matches[0], position)
        return matches[0] if len(matches) == 1 else matches


def _contains(whole: Any, part: Any) -> bool:
    if isinstance(whole, list):
        return any(values.equal(item, part) for item in whole)
    if isinstance(whole, dict) and isinstance(part, dict):
        return all(key in whole and values.equal(whole[key], part[key]) for key in part)
    return isinstance(whole, (str, dict)) and isinstance(part, str) and part in whole


def is_bare(expectations: Iterable[Expectation]) -> bool:
    """Whether these, taken together, say `status == 200` or nothing at all."""
    statuses = list(_FINAL_STATUSES)
    for expectation in expectations:
        if expectation.subject.kind is SubjectKind.STATUS:
            statuses = [status for status in statuses if expectation.holds_of(status)]
        elif not _cannot_fail(expectation):
            return False
    return statuses in ([200], list(_FINAL_STATUSES))


def _cannot_fail(expectation: Expectation) -> bool:
    """Whether it holds of any answer at all, and so says nothing."""
    kind, asks, value = expectation.subject.kind, expectation.operator, expectation.value
    if kind is SubjectKind.CSS:
        # The HTML parser supplies html, head and body where a page has none.
        return asks == "exists" and expectation.subject.argument in ("*", "html", "head", "body")
    if kind in (SubjectKind.URL, SubjectKind.LOG) and asks == "exists":
        return True
    if kind is SubjectKind.MAIL:
        return asks == "exists" and expectation.subject.argument in ("", "$")
    if kind is SubjectKind.EFFECTS:
        always = ("", "$", "$.queries", "$.writes", "$.mail", "$.jobs", "$.calls", "$.files")
        return asks == "exists" and expectation.subject.argument in (*always, "$.errors")
    if kind not in (*_TEXTS, SubjectKind.URL):
        return False
    if asks == "matches":
        return all(Matcher().matches(value, text) for text in ("", "\0", "a 1\n<{"))
    if asks == "!=":
        return not isinstance(value, str)
    return asks in ("contains", ">=") and value == ""


def parse(text: str) -> Expectation:
    """Read an expectation. Raises UsageError, with a caret under the mistake."""
    # In an ASCII locale, the command line hands UTF-8 over undecoded.
    text = to_bytes(text.strip()).decode("utf-8", "surrogateescape")
    subject, end = read_subject(text)
    asks, end = _read_operator(text, skip_space(text, end))
    start = skip_space(text, end)
    if asks not in ("exists", "absent"):
        return Expectation(text, subject, asks, _read_value(text, start, asks))
    if start < len(text):
        raise mistake(f"`{asks}` takes no value", text, start, "Leave the rest out, or use ==.")
    return Expectation(text, subject, asks)


def _read_operator(text: str, start: int) -> tuple[str, int]:
    found = re.compile(r"[=!<>~]+|\w+").match(text, start)
    word = found[0] if found else ""
    if word in OPERATORS:
        return word, start + len(word)
    near = difflib.get_close_matches(word.lower(), OPERATORS, n=1)
    meant = _MEANT.get(word.lower()) or next(iter(near), None)
    hint = f"Did you mean `{meant}`?" if meant else f"The operators are {' '.join(OPERATORS)}."
    raise mistake("Expected an operator", text, start, hint)


def _read_value(text: str, start: int, asks: str) -> Any:
    source = text[start:]
    if not source:
        raise mistake(f"`{asks}` needs a value", text, start, 'Add one in JSON: 1, "one" or true.')
    try:
        value = values.load(source)
    except ValueError as error:
        # A bare word is wrong from its start, however much of it looks like a number.
        offset = getattr(error, "pos", 0) if source[0] in '"[{' else 0
        hint = _value_hint(source, error)
        raise mistake("The value is not JSON", text, start + offset, hint) from None
    if asks in _ORDERINGS and values.type_of(value) not in ("number", "string"):
        raise mistake(f"`{asks}` needs a number or a string", text, start, "Use == or !=.")
    if asks == "matches":
        hint = 'For example: matches "^[0-9]+$". To look for plain text, use `contains`.'
        if not isinstance(value, str):
            raise mistake("`matches` needs a string", text, start, hint)
        try:
            compile_pattern(value)
        except PatternError as error:
            raise mistake(f"Not a regular expression ({error})", text, start, hint) from None
    return value


def _value_hint(source: str, error: ValueError) -> str:
    literal = {"true": "true", "false": "false", "none": "null", "null": "null"}.get(source.lower())
    if literal:
        return f"Write {literal}."
    if not isinstance(error, json.JSONDecodeError):
        return f"Write another value: {error}."
    if error.msg == "Extra data" and re.match(r"(?i)(and|or|&&|\|\|)\s", source[error.pos :]):
        return "Give each condition an --expect of its own."
    if "escape" in error.msg:
        return r'In a JSON string a backslash is doubled: "\\d+".'
    if source[0] in '"[{':
        return "Check its quotes, commas and brackets. JSON strings take double quotes."
    quoted = json.dumps(source.strip("'"), ensure_ascii=False)
    return f"A string takes double quotes: {quoted}. Put the whole expectation in single quotes."
