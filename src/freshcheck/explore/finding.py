"""A request that the search keeps, to compare with the old code."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..change.place import Place
from ..verify.exchange import Answer
from .candidate import Candidate


@dataclass
class Finding:
    """It reached places, or only the old code can tell whether the edit has a part in it."""

    candidate: Candidate
    answer: Answer
    seconds: float
    places: list[Place] = field(default_factory=list)
    trimmed: list[Place] = field(default_factory=list)  # functions from which a branch is gone
    suspected: list[Place] = field(default_factory=list)  # declarations that a framework may read
    wrote: bool = False  # although it is a GET
    was_refused: bool = False  # it crashed after the sandbox had refused it something
    original: Finding | None = None  # the request that this one repeats, for another login or row

    @property
    def seconds_to_compare(self) -> float:
        """It goes twice to the old code, and once more to the new. The rest is a margin."""
        return 4 * self.seconds

    @property
    def crashed(self) -> bool:
        return has_crashed(self.answer) and not self.was_refused

    @property
    def was_turned_away(self) -> bool:
        """After a form, a redirect is a success."""
        lowest = 400 if self.candidate.writes else 300
        return lowest <= self.answer.response.status < 500


def has_crashed(answer: Answer) -> bool:
    in_jobs = any(job.crashes for job in answer.jobs)
    return bool(answer.crashes) or in_jobs or answer.response.status == 500


def caught_in(place: Place, answer: Answer) -> str:
    """An error that a changed line of the place raised, and that the app went on from."""
    marks = {canary.mark for canary in place.canaries}
    errors = (each.error for each in answer.raised if each.mark in marks and not each.is_an_answer)
    return "" if answer.crashes else next(errors, "")
