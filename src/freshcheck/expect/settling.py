"""Says when enough of a stream has come to judge it."""

from __future__ import annotations

import re

from ..client.response import Progress, Response
from .expectation import Expectation
from .subject import Subject, SubjectKind

_ONE_MESSAGE = re.compile(r"\$\s*\[\s*(\d+)\s*\]")
_SEARCH = re.compile(r"\$\s*\[\s*(\?|-\d+\s*\])")
_IN_THE_STREAM = (SubjectKind.JSON, SubjectKind.BODY, SubjectKind.CSS)


def of_subject(subject: Subject, response: Response) -> Progress:
    """Whether all that it selects has come."""
    if subject.kind not in _IN_THE_STREAM:
        return Progress.SETTLED
    count = len(response.messages or ())
    if index := _ONE_MESSAGE.match(subject.text):
        return Progress.SETTLED if count > int(index[1]) else Progress.OPEN
    return Progress.HOLDS_SO_FAR if count else Progress.OPEN


def of_expectation(expectation: Expectation, response: Response) -> Progress:
    """Whether enough has come to judge the expectation.

    What is asked of one message is settled when that has come, and a search when it finds. What is
    asked of all messages, or of none, stays in doubt for as long as more may come.
    """
    subject, operator = expectation.subject, expectation.operator
    if of_subject(subject, response) is Progress.SETTLED:
        return Progress.SETTLED
    outcome = expectation.check(response)
    if operator == "absent":
        return Progress.HOLDS_SO_FAR if outcome.passed else Progress.SETTLED
    if not outcome.passed:
        return Progress.OPEN
    in_the_whole = subject.text == "$" or subject.kind is not SubjectKind.JSON
    if in_the_whole:
        has_found = operator in ("contains", "matches", "exists") and bool(response.messages)
    else:
        has_found = operator == "exists" or bool(_SEARCH.match(subject.text))
    return Progress.SETTLED if has_found else Progress.HOLDS_SO_FAR
