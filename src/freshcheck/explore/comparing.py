"""Sends the findings to the old code too, and tells what the edit changed in each.

The new code answers once before the old code and once after it, so that whatever moves with the
clock is seen to vary by itself. Each side goes back to its starting data after a write.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from .. import effects
from ..change.export import require_unmoved
from ..change.revert import Versions
from ..client import values
from ..client.response import Response
from ..effects import EffectDifference
from ..errors import FreshcheckError, NoSandboxError, UnreachableError, UsageError
from ..expect.comparison import steady_diff
from ..expect.diff import Difference
from ..protocol import Mark
from ..sides.side import Side
from ..verify import baseline
from ..verify.baseline import NoBeforeError
from ..verify.exchange import Answer
from ..verify.run import Run
from .assertions import has_same_words, looks_generated, moved
from .cookies import cookie_diff
from .denials import is_let_in
from .elements import element_diff
from .finding import Finding, has_crashed
from .sender import BrokenByRefusalError, NotSentError, Sender, has_deleted, has_written

_LARGEST_PAGE = 2_000_000
# A read is sent at least twice to each side. Time allowing, one that differs is sent to the new
# code more often, since two answers agree by chance on a value that is picked from a few.
_SAMPLES = 8
_FURTHER_BOOTS = 2
_READS_AS_WRITES = 2


@dataclass
class Compared:
    finding: Finding
    after: list[Response]
    before: list[Answer] = field(default_factory=list)
    was_refused: bool = False  # a side crashed after its sandbox had refused it something
    shuffled: set[str] = field(default_factory=set)  # paths whose values each boot orders anew
    was_skipped: bool = False  # for lack of time
    _known: tuple[tuple[int, int], list[Difference]] | None = None  # by the numbers of answers

    @property
    def olds(self) -> list[Response]:
        return [answer.response for answer in self.before]

    @property
    def differences(self) -> list[Difference]:
        """Those of the answer."""
        samples = len(self.before), len(self.after)
        if self._known is None or self._known[0] != samples:
            self._known = samples, self._steady_differences()
        if self.was_skipped:  # one answer of each side cannot show what varies by itself
            return [each for each in self._known[1] if each.path == "status"]
        return [each for each in self._known[1] if each.path not in self.shuffled]

    @property
    def effects(self) -> list[EffectDifference]:
        if not self.before:
            return []
        olds = [each.effects for each in self.olds if each.effects]
        found = effects.differences(olds, [each.effects for each in self.after if each.effects])
        if self.was_refused:  # so whatever else it would have done is not known
            return [each for each in found if each.key == "calls"]
        if self.finding.crashed or self.was_skipped:
            return []
        old, new = self.before[0], self.finding.answer
        if is_let_in(old.response) == is_let_in(new.response) and not has_crashed(old):
            return found
        # The request takes another course, so of course it does other things.
        rest = [each for each in found if each.key not in ("queries", "errors")]
        if not is_let_in(old.response):  # what it did on the way to a 404 is not missed
            rest = [each for each in rest if each.after]
        return [replace(each, is_likely_mistake=False) for each in rest]

    @property
    def needs_own_data(self) -> bool:
        """Whether it is a GET that writes, and that cannot be compared by sending it again.

        That is so if its second answer has another status, or if the first ones differ in their
        writes and later ones do not.
        """
        if self.finding.candidate.writes or self.finding.crashed or self.was_refused:
            return False
        if not (self.olds and (old := self.olds[0].effects) and (new := self.after[0].effects)):
            return False
        if new.has_written and any(each.status != self.after[0].status for each in self.after):
            return True
        return old.writes != new.writes and all(each.key != "writes" for each in self.effects)

    def add_boot(self, response: Response) -> None:
        """If one of the values that changed places has moved again, the others stayed by chance."""
        suspects = {each.path for each in moved(self.differences)}
        self.after.append(response)
        if suspects - {each.path for each in self.differences}:
            self.shuffled |= suspects

    def agrees_so_far(self) -> bool:
        """Whether the first answer of each side is the same, with no need to know what varies."""
        twice = replace(self, after=self.after[:1] * 2, before=self.before[:1], _known=None)
        return bool(self.before) and not (twice.differences or twice.effects)

    def _steady_differences(self) -> list[Difference]:
        before = self.olds
        if not before or self.was_refused:
            return []
        found = [
            each
            for each in steady_diff(before, self.after)
            if not (each.path.startswith("header ") and has_same_words(each))
        ]
        responses = (*before, *self.after)
        # An error page is no answer to compare, and a debug page lists the server's settings.
        if max(before[0].status, self.after[0].status) >= 500:
            return [each for each in found if each.path == "status"]
        if before[0].status != self.after[0].status:
            return [each for each in found if each.path in ("status", "header Location")]
        found += cookie_diff(before, self.after)
        is_a_page = all(each.is_html and len(each.body) < _LARGEST_PAGE for each in responses)
        if is_a_page and (elements := element_diff(before, self.after)):
            return [*(each for each in found if each.path != "body"), *elements]
        return found


def compare(run: Run, sender: Sender, findings: Sequence[Finding]) -> list[Compared]:
    compared = [Compared(f, [f.answer.response], was_refused=f.was_refused) for f in findings]
    run.session.services.has_jobs |= any(finding.answer.jobs for finding in findings)
    waiting = compared
    for each in waiting:
        each.was_skipped = True
    while members := _in_time(waiting, sender.limit.left):
        for each in members:
            each.was_skipped = False
        _Batch(run, sender, members).compare()
        for each in members:
            each.was_skipped = sender.limit.left <= 0 and len(each.after) < 2
        waiting = [each for each in waiting if each.was_skipped]
    doubtful = _in_time([each for each in compared if each.needs_own_data], sender.limit.left)
    if doubtful:
        _Batch(run, sender, doubtful[:_READS_AS_WRITES]).compare_as_writes()
    return compared


def _in_time(waiting: Sequence[Compared], left: float) -> list[Compared]:
    """Those that are likely to fit. While there is time, one is let in.

    Crashes have the first claim, and then the first request to reach each place.
    """
    firsts = {place.id: id(each) for each in reversed(waiting) for place in each.finding.places}
    members: set[int] = set()
    for each in sorted(
        waiting, key=lambda c: (not c.finding.crashed, id(c) not in firsts.values())
    ):
        needed = each.finding.seconds_to_compare
        if left > (needed if members else 0):
            members.add(id(each))
            left -= needed
    return [each for each in waiting if id(each) in members]


def _order(compared: Compared) -> tuple[bool, bool]:
    """Reads, then the writes that changed nothing: these can all share one boot."""
    return compared.finding.candidate.writes, _writes_data(compared.finding)


def _writes_data(finding: Finding) -> bool:
    return finding.candidate.writes and has_written(finding.answer)


class _Batch:
    def __init__(self, run: Run, sender: Sender, members: Sequence[Compared]) -> None:
        self._run, self._sender = run, sender
        self._members = sorted(members, key=_order)

    def compare_as_writes(self) -> None:
        """Ask each side again, on the starting data each time."""
        for each in self._members:
            each.finding.candidate = replace(each.finding.candidate, changes_data=True)
            self._sender.has_written = True
            with contextlib.suppress(UnreachableError):
                self._ask_the_new_code(each)
            each.after, each.before, each._known = each.after[-1:], [], None
        self._sender.has_written = True
        self.compare()

    def compare(self) -> None:
        with self._between_boots():
            self._ask_the_old_code()
        self._ask_again()
        doubtful = list(filter(_may_differ_by_boot, self._members))
        if not doubtful:
            return
        with self._between_boots():
            self._ask_another_boot(doubtful)
            # Two boots often agree on the order of a small set.
            for _ in range(_FURTHER_BOOTS):
                if shuffled := [each for each in doubtful if moved(each.differences)]:
                    self._ask_another_boot(shuffled)

    @contextlib.contextmanager
    def _between_boots(self) -> Iterator[None]:
        self._sender.close()  # the other server may need this one's port
        with self._sender.limit.paused():
            yield
            self._run.session.resume()

    @contextlib.contextmanager
    def _on_a_side(self, tree: Versions) -> Iterator[tuple[Side, Sender]]:
        session = self._run.session
        if session.recipe is None:
            raise NoBeforeError("There is no `command` to boot the old code with.")
        with session.side(tree) as side, contextlib.closing(self._sender.to(side)) as sender:
            with sender.limit.resumed():
                yield side, sender
            side.require_copies()

    def _ask_the_old_code(self) -> None:
        run = self._run
        try:
            tree = baseline.tree_without(run.session.config, run.change, None)
            with self._on_a_side(tree) as (side, sender):
                for each in self._members:
                    for answer in self._old_answers(sender, each):
                        each.before.append(baseline.as_a_before(run.session, side, tree, answer))
            require_unmoved(run.session.config.root, run.change)
        except FreshcheckError as error:
            for each in self._members:
                each.before.clear()
            run.seen.note(f"There is no old answer to compare with. {_why_no_before(error)}")

    def _old_answers(self, sender: Sender, compared: Compared) -> Iterator[Answer]:
        """Two for a read. After a write, a second would not have the starting data."""
        finding = compared.finding
        marks = [mark for p in finding.trimmed for each in p.canaries for mark in each.old_marks]
        sender.start_over(exactly=_writes_data(finding))
        for armed in (marks, ()):
            try:
                answer = self._ask(sender, finding, armed)
            except BrokenByRefusalError as error:
                answer, compared.was_refused = error.answer, True
            if answer is None:
                return
            yield answer
            sender.has_written |= has_deleted(answer) and not has_deleted(finding.answer)
            if sender.has_written or finding.candidate.writes or compared.agrees_so_far():
                return

    def _ask(self, sender: Sender, finding: Finding, marks: Sequence[Mark]) -> Answer | None:
        """None if this request gets no answer. A side that does not boot raises."""
        if sender.limit.left <= 0:
            return None
        try:
            sender.visitor(finding.candidate.login)
        except UsageError as error:
            if isinstance(error, NoSandboxError) or finding.candidate.login == sender.main:
                raise
            return None
        try:
            return sender.send(finding.candidate, marks)
        except BrokenByRefusalError:
            raise
        except (NotSentError, UnreachableError):
            return None

    def _ask_another_boot(self, members: Sequence[Compared]) -> None:
        with contextlib.suppress(FreshcheckError), self._on_a_side({}) as (side, sender):
            for each in members:
                sender.start_over()
                if answer := self._ask(sender, each.finding, ()):
                    each.add_boot(baseline.as_if_in(answer, side, self._run.session).response)

    def _ask_again(self) -> None:
        # After an error the server is busy or gone, and each further try would take as long.
        with contextlib.suppress(UnreachableError):
            for each in self._members:
                if each.agrees_so_far() or (each.before and each.finding.crashed):
                    each.after.append(each.after[0])  # another answer could show nothing new
                elif not each.finding.candidate.writes:
                    self._ask_the_new_code(each)
            steady: list[Difference] = []
            for each in self._members:
                is_known = all(found in steady for found in each.differences)
                if not (each.finding.candidate.writes or each.finding.crashed or is_known):
                    self._sample(each)
                    steady += each.differences
            for each in self._members:
                if len(each.after) < 2:
                    self._ask_the_new_code(each)

    def _sample(self, compared: Compared) -> None:
        limit = self._sender.limit
        enough = max(limit.left - limit.seconds / 30, limit.seconds / 5)
        for _ in range(len(compared.after), _SAMPLES):
            if compared.differences and limit.left > enough:
                self._ask_the_new_code(compared)

    def _ask_the_new_code(self, compared: Compared) -> None:
        # What only the old code wrote, as a row made on first use, a GET may have written here.
        old_wrote = compared.finding.candidate.writes and any(map(has_written, compared.before))
        self._sender.start_over(exactly=old_wrote or _writes_data(compared.finding))
        try:
            compared.after.append(self._sender.send(compared.finding.candidate, ()).response)
        except BrokenByRefusalError as error:
            compared.after.append(error.answer.response)
        except NotSentError:
            return


def _why_no_before(error: FreshcheckError) -> str:
    if isinstance(error, NoBeforeError):
        return str(error)
    if isinstance(error, NoSandboxError):
        return f"The old code runs only in a sandbox. {error} {error.next}"
    return f"The base did not boot or answer. {error}"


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
