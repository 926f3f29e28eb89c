"""Sends the findings to the old code too, and tells what the edit changed in each answer.

The new code answers once before the old code and once after it, so that whatever moves with the
clock is seen to vary by itself.
"""

from __future__ import annotations

import contextlib
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from ..client import values
from ..client.response import Response
from ..errors import UnreachableError
from ..expect.comparison import steady_diff
from ..expect.diff import Difference
from ..verify import baseline, playback
from ..verify.baseline import NoBeforeError
from ..verify.exchange import Answer
from ..verify.playback import Playback
from ..verify.run import Run
from ..verify.scenario import Scenario
from .assertions import has_same_words, looks_generated, moved
from .elements import element_diff
from .search import Finding
from .sender import NotSentError, Sender

_LARGEST_PAGE = 2_000_000
# A read is sent at least twice to each side. Time allowing, one that differs is sent to the new
# code more often, since two answers agree by chance on a value that is picked from a few.
_SAMPLES = 8
_FURTHER_BOOTS = 2


@dataclass
class Compared:
    finding: Finding
    after: list[Response]
    before: list[Answer] = field(default_factory=list)
    shuffled: set[str] = field(default_factory=set)  # paths whose values each boot orders anew
    was_skipped: bool = False  # for lack of time

    @property
    def differences(self) -> list[Difference]:
        return [each for each in self._steady_differences() if each.path not in self.shuffled]

    def add_boot(self, response: Response) -> None:
        """If one of the values that changed places has moved again, the others stayed by chance."""
        suspects = {each.path for each in moved(self.differences)}
        self.after.append(response)
        if suspects - {each.path for each in self.differences}:
            self.shuffled |= suspects

    def _steady_differences(self) -> list[Difference]:
        before = [answer.response for answer in self.before]
        if not before:
            return []
        found = [
            each
            for each in steady_diff(before, self.after)
            if not (each.path.startswith("header ") and has_same_words(each))
        ]
        responses = (*before, *self.after)
        # An error page is no answer to compare, and a debug page lists the server's settings.
        if before[0].status != self.after[0].status or before[0].status >= 500:
            return [each for each in found if each.path in ("status", "header Location")]
        are_pages = all(each.is_html and len(each.body) < _LARGEST_PAGE for each in responses)
        if are_pages and (elements := element_diff(before, self.after)):
            return [*(each for each in found if each.path != "body"), *elements]
        return found


def compare(run: Run, sender: Sender, findings: Sequence[Finding]) -> list[Compared]:
    """The reads of one visitor share a boot of the old code. Each write needs the starting data."""
    compared = [Compared(finding, [finding.answer.response]) for finding in findings]
    run.session.services.has_jobs |= any(finding.answer.jobs for finding in findings)
    reads: dict[bool, list[Compared]] = {}
    for each in (each for each in compared if not each.finding.candidate.writes):
        reads.setdefault(each.finding.candidate.is_anonymous, []).append(each)
    writes = [[each] for each in compared if each.finding.candidate.writes]
    for batch in (*reads.values(), *writes):
        while members := _in_time(batch, sender.limit.left):
            _Batch(run, sender, members).compare()
            for each in members:
                each.was_skipped = sender.limit.left <= 0 and len(each.after) < 2
            batch = [each for each in batch if each.was_skipped]
    return compared


def _in_time(batch: Sequence[Compared], left: float) -> list[Compared]:
    """Those that are likely to fit, crashes first. While there is time, one is let in."""
    members: list[Compared] = []
    for each in sorted(batch, key=lambda each: not each.finding.answer.crashes):
        needed = each.finding.seconds_to_compare
        each.was_skipped = left <= (needed if members else 0)
        if not each.was_skipped:
            members.append(each)
            left -= needed
    return members


class _Batch:
    def __init__(self, run: Run, sender: Sender, members: Sequence[Compared]) -> None:
        self._run, self._sender, self._members = run, sender, members
        steps = [sender.steps(each.finding.candidate) for each in members]
        self._positions = [end - 1 for end in itertools.accumulate(map(len, steps))]
        self._scenario = Scenario(
            tuple(itertools.chain(*steps)),
            repeatable=True,
            login=sender.login_for(members[0].finding.candidate),
            secrets=run.seen.secrets,
            time_limit=sender.limit,
        )

    def compare(self) -> None:
        with self._between_boots():
            self._ask_the_old_code()
        self._ask_again()
        if any(map(_may_differ_by_boot, self._members)):
            with self._between_boots():
                self._ask_another_boot()
                # Two boots often agree on the order of a small set.
                for _ in range(_FURTHER_BOOTS):
                    if any(moved(each.differences) for each in self._members):
                        self._ask_another_boot()

    @contextlib.contextmanager
    def _between_boots(self) -> Iterator[None]:
        self._sender.close()  # the other server may need this one's port
        with self._sender.limit.paused():
            yield
            self._run.session.resume()

    def _ask_the_old_code(self) -> None:
        session, change, members = self._run.session, self._run.change, self._members
        places = [place for each in members for place in each.finding.trimmed]
        marks = [mark for place in places for c in place.canaries for mark in c.old_marks]
        try:
            old = baseline.from_base(session, self._scenario, change, marks=marks, one_boot=True)
            self._share(old.playbacks, lambda each, answer: each.before.append(answer))
        except NoBeforeError as error:
            self._run.seen.note(f"There is no old answer to compare with. {error}")

    def _ask_another_boot(self) -> None:
        session, change = self._run.session, self._run.change
        try:
            control = baseline.from_control(session, self._scenario, change, one_boot=True)
        except NoBeforeError:
            return
        self._share(control, lambda each, answer: each.add_boot(answer.response))

    def _ask_again(self) -> None:
        # After an error the server is busy or gone, and each further try would take as long.
        with contextlib.suppress(UnreachableError, NotSentError):
            for each in self._members:
                self._ask(each)
            for each in self._members:
                if each.differences and not each.finding.candidate.writes:
                    self._sample(each)

    def _sample(self, compared: Compared) -> None:
        limit = self._sender.limit
        enough = max(limit.left - limit.seconds / 30, limit.seconds / 5)
        while len(compared.after) < _SAMPLES and limit.left > enough:
            self._ask(compared)

    def _ask(self, compared: Compared) -> None:
        self._sender.start_over()
        compared.after.append(self._sender.send(compared.finding.candidate, ()).response)

    def _share(
        self, playbacks: Sequence[Playback], add: Callable[[Compared, Answer], None]
    ) -> None:
        if self._members[0].finding.candidate.writes:
            playbacks = playbacks[:1]  # the second did not have the starting data
        for each, position in zip(self._members, self._positions, strict=True):
            for played in playbacks if playback.reached(playbacks, position) else ():
                add(each, played[position].answer)


def _may_differ_by_boot(compared: Compared) -> bool:
    """Whether values changed places, or one looks generated and is nowhere in the old answer."""
    differences = compared.differences
    # With no canary to show for it, a difference has to be the code's, and not the copy's.
    if moved(differences) or (differences and compared.finding.suspected):
        return True
    shown = (each.after for each in differences if each.kind != "removed")
    words = (
        word for leaf in values.leaves([*shown]) for word in re.findall(r"[\w.:-]+", str(leaf))
    )
    known = compared.before[0].response.text if compared.before else ""
    return any(looks_generated(word) and word not in known for word in words)
