"""What a run is asked to do: its steps, and how much of the change they must exercise.

Flags are checked and parsed here, before any server is touched.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .. import redaction
from ..change.locate import canary_at
from ..change.place import Canary
from ..client.forms import Submission
from ..client.request import Request
from ..client.response import Progress, Response
from ..config import Config
from ..errors import UsageError
from ..evidence.verdict import Require
from ..expect import settling
from ..expect.capture import Capture
from ..expect.expectation import Expectation, Outcome, is_bare
from ..expect.subject import Subject, SubjectKind
from ..invocation import Invocation
from ..redaction import Redactor
from ..services.ownership import Server
from .time_limit import TimeLimit

#: A further test of an answer, such as its schema. Its outcomes count as expectations.
Inspector = Callable[[Server, Response], Sequence[Outcome]]

_PATH_AND_LINE = re.compile(r".+:\d+|.+\.py(:.*)?")


@dataclass(frozen=True)
class Step:
    """One request, and what must hold of its answer."""

    request: Request
    expectations: tuple[Expectation, ...] = ()
    comparisons: tuple[tuple[Subject, bool], ...] = ()  # each with whether it must have changed
    masks: tuple[Subject, ...] = ()
    inspector: Inspector | None = None
    captures: tuple[Capture, ...] = ()
    submission: Submission | None = None  # `request` gets the page, and this form is submitted
    wait: float = 0.0  # repeat for this long, until all holds
    origin: str = ""  # of a full URL, which has to be the server's
    title: str = ""  # the request as it was written, if it uses captured values
    #: For a step that uses captured values, and so has placeholders: makes the real step.
    fill: Callable[[Mapping[str, Any]], Step] | None = field(default=None, compare=False)

    @property
    def name(self) -> str:
        line = self.title or f"{self.request.method} {self.request.path}"
        return f"{line}, submit {self.submission.selector}" if self.submission else line

    @property
    def repeatable(self) -> bool:
        return self.request.repeatable and not self.submission

    @property
    def secrets(self) -> set[str]:
        """The values with a secret's name in its query, its body or its form's fields."""
        request = self.request
        found = redaction.in_request(" ".join((request.path, *request.messages)), request.body)
        fields = self.submission.fields if self.submission else ()
        return found | {f.value for f in fields if redaction.is_secret(f.name, f.value)}

    def is_about(self, kind: SubjectKind) -> bool:
        subjects = [each.subject for each in self.expectations]
        subjects += [each.subject for each in self.captures]
        subjects += [subject for subject, _ in self.comparisons]
        return any(subject.kind is kind for subject in subjects)

    def progress(self, response: Response) -> Progress:
        """How far a stream's messages so far go to decide the step."""
        searches = (each.expectation for each in self.captures)
        found = [settling.of_expectation(e, response) for e in (*self.expectations, *searches)]
        found += [settling.of_subject(subject, response) for subject, _ in self.comparisons]
        return min(found, default=Progress.SETTLED)

    @property
    def is_bare(self) -> bool:
        """Whether it asks for no more than a 200."""
        return not (self.comparisons or self.inspector) and is_bare(self.expectations)

    def unwanted_status(self, status: int) -> Outcome | None:
        """The failure for an error status that the step did not ask for."""
        expects_status = any(each.about_status for each in self.expectations)
        compares_status = any(subject.about_status for subject, _ in self.comparisons)
        if status == 101 and self.request.opens_websocket:
            return None
        if not (200 <= status < 300 or expects_status or compares_status):
            note = "an answer outside 2xx fails, unless an expectation is about the status"
            return Outcome("status is 2xx", False, status, True, note)
        wants_another = (Subject(SubjectKind.STATUS), True) in self.comparisons
        if status == 500 and wants_another and not expects_status:
            note = "a crash is no fix; if it is meant, expect 'status == 500'"
            return Outcome("status is not 500", False, status, True, note)
        return None


@dataclass(frozen=True)
class Login:
    """The steps that turn an anonymous client into a user. With none, `name` is a Django user's."""

    name: str
    steps: tuple[Step, ...] = ()
    #: Makes a request that has the headers for every later step, from the captured values.
    credentials: Callable[[Mapping[str, Any]], Request] | None = None
    captured: tuple[str, ...] = ()  # the names of those values


@dataclass(frozen=True)
class Scenario:
    """Steps in order."""

    steps: tuple[Step, ...]
    repeatable: bool = False  # it may be played more than once, and so on the old code too
    reset: bool = False  # the `reset` command runs before each play
    login: Login | None = None
    #: The tokens, cookies and captured values that have come up, on any server, as it was played.
    secrets: set[str] = field(default_factory=set, compare=False, repr=False)
    #: The words after `freshcheck` that play it again. They hold no secret.
    again: tuple[str, ...] = field(default=(), compare=False)
    #: For all its plays together.
    time_limit: TimeLimit = field(default_factory=TimeLimit, compare=False, repr=False)

    @classmethod
    def of(
        cls,
        config: Config,
        steps: Sequence[Step],
        *,
        repeatable: bool = False,
        reset: bool = False,
        login: Login | None = None,
        sandbox: bool = False,
    ) -> Scenario:
        """Raises a UsageError for a scenario that could prove nothing."""
        if all(step.is_bare for step in steps):
            raise UsageError(
                "A bare 200 proves nothing: the old code answers 200 too.",
                next="Name what the edit changes, as in --expect '$.email exists'. "
                "For a fix from 500 to 200, use --changed status.",
            )
        if not sandbox and any(step.is_about(SubjectKind.MAIL) for step in steps):
            raise UsageError("Only a sandbox catches `mail`.", next="Add --sandbox.")
        writes = [step for step in steps if not step.repeatable]
        waiting = [step for step in writes if step.wait]
        if waiting and not repeatable:
            raise UsageError(
                f"--wait repeats its step, and `{waiting[0].name}` is sent exactly once.",
                next="Wait in a later step that only reads, or add --repeatable.",
            )
        scenario = cls(tuple(steps), repeatable or reset or sandbox or not writes, reset, login)
        if scenario.compares and not scenario.repeatable:
            raise UsageError(
                "--changed and --unchanged send the request more than once, and "
                f"`{writes[0].name}` is sent exactly once.",
                next="Use --expect; or add --sandbox, --reset, or --repeatable if it is safe.",
            )
        if reset and not config.reset:
            raise UsageError(
                "--reset needs the `reset` setting.",
                next='Add a command that restores the dev data, such as reset = "./reset-db.sh".',
            )
        return scenario

    @property
    def name(self) -> str:
        """Its first and its last step."""
        first, *later = (step.name for step in self.steps)
        name = " … ".join((first, *later[-1:]))
        return f"{name}, as {self.login.name}" if self.login else name

    def number(self, position: int) -> int:
        """What a step is called in the report. A lone step has no number."""
        return position + 1 if len(self.steps) > 1 else 0

    @property
    def compares(self) -> bool:
        return any(step.comparisons for step in self.steps)

    @property
    def wants_a_difference(self) -> bool:
        return any(changed for step in self.steps for _, changed in step.comparisons)

    def redactor(self, invocation: Invocation) -> Redactor:
        """Hides the credentials in the requests."""
        steps = (*self.steps, *(self.login.steps if self.login else ()))
        typed = " ".join(each.text for step in self.steps for each in step.expectations)
        redactor = invocation.redactor((s for step in steps for s in step.request.secrets), typed)
        redactor.suspect(*self.secrets, *(secret for step in steps for secret in step.secrets))
        return redactor


@dataclass(frozen=True)
class Demands:
    """How much of the change a run must exercise: `--require`, `--canary` and `--base`."""

    require: Require
    canaries: tuple[Canary, ...] = ()  # those named by PATH:LINE
    names: tuple[str, ...] = ()  # hand-placed ones
    base: str | None = None

    @classmethod
    def parse(
        cls,
        root: Path,
        default: Require,
        *,
        require: str | None = None,
        canary: Sequence[str] = (),
        base: str | None = None,
    ) -> Demands:
        try:
            # Naming the canaries that matter says what counts as proof.
            required = Require(require or (Require.NONE if canary else default))
        except ValueError:
            raise UsageError(f"require is edit, all or none, not {require!r}.") from None
        lines = [text for text in canary if _PATH_AND_LINE.fullmatch(text)]
        names = tuple(text for text in canary if text not in lines)
        return cls(required, tuple(canary_at(root, text) for text in lines), names, base)

    @property
    def asks_for_canaries(self) -> bool:
        return self.require is not Require.NONE or bool(self.canaries or self.names)
