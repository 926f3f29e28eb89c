"""What one step, job, test or command was seen to do. It is plain data, and holds no secret."""

from __future__ import annotations

import enum
from dataclasses import dataclass

from ..protocol import Mark, Raised


class Result(enum.Enum):
    PASSED = "passed"
    FAILED = "failed"  # an expectation does not hold, or a command's exit code is not 0
    BROKE = "broke"  # it crashed, or it is a test that failed


@dataclass(frozen=True)
class Observation:
    what: str  # for people, as in `GET /orders`, or a test's id
    key: str  # equal when the same request, test or command is played again
    result: Result
    error: str = ""  # why it broke
    how: str = ""  # the probe, check or command that it is a part of, if that has another name
    again: tuple[str, ...] = ()  # the words after `freshcheck` that play it again
    is_a_test: bool = False  # then `key` is its id, as in `tests/test_shop.py::Cart::test_total`

    fired: frozenset[Mark] = frozenset()
    raised: tuple[Raised, ...] = ()  # reached, but their statements raised
    unwatched: frozenset[Mark] = frozenset()  # they may have been reached without firing
    expects_errors: bool = False  # it asked for an error status, or it is a test or a command
    has_ledger: bool = False  # its process could say what it loaded, and could fire canaries
    loaded: frozenset[str] = frozenset()  # the files that its process had taken, at any time
    built: frozenset[str] = frozenset()  # the sources of the built files among those
    served: frozenset[str] = frozenset()  # the files that its answer was, or was built from
    applied: frozenset[str] = frozenset()  # the changed migrations that its database has

    # What the old code said of the same work. None is for a question that got no answer.
    flipped: bool | None = None  # an expectation is false without the edit
    unchanged: bool = False  # an `--unchanged` held
    entered_before: frozenset[Mark] = frozenset()  # the deleted branches that the base enters
    needed: frozenset[str] = frozenset()  # the keys of the places without which it goes otherwise
    breaks_on_base: bool | None = None

    @property
    def passed(self) -> bool:
        return self.result is Result.PASSED
