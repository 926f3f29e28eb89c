"""`--changed` and `--unchanged`: the before against the after, with the noise left out.

Each side answers the same request twice. A value is *steady* if the two answers agree on it and
it is not the current time. Only steady, unmasked values count, for either flag. A field's
presence and type can be steady while its value is not, so a new request id is still a change.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from .. import clock
from ..client import values
from ..client.response import Response
from ..client.values import Location
from . import css
from .diff import MISSING, Difference, exact_text, members, parts
from .subject import Subject, SubjectKind

# Past this many steady fields, a part that is the same in every answer is not looked into.
_ENOUGH = 1000
_WORDS = re.compile(r"([\w+/=.:-]+)")


@dataclass(frozen=True)
class Comparison:
    """The outcome of one `--changed` or `--unchanged`.

    `actual` is the subject in the after. What is not conclusive has not passed.
    """

    expect: str
    passed: bool
    conclusive: bool
    actual: Any = None
    note: str = ""
    differences: tuple[Difference, ...] = ()


def compare(
    subject: Subject,
    *,
    changed: bool,
    before: Sequence[Response],
    after: Sequence[Response],
    masks: Sequence[Subject] = (),
) -> Comparison:
    """Whether the subject changed, or stayed the same, as `changed` asks."""
    expect = f"{'changed' if changed else 'unchanged'} {subject}"
    for response in (*after, *before):
        if reason := subject.why_unwatched(response):
            return Comparison(expect, False, False, note=f"proves nothing: {reason}")
    for response in after:
        if subject.select(response) is None:
            return Comparison(expect, False, True, note=subject.why_unreadable(response))
    if not any(subject.select(response) for response in (*before, *after)):
        return Comparison(expect, False, True, note="nothing matches, before or after")

    sieve = _Sieve(before, after, masks)
    sieve.sift_subject(subject)
    actual = _actual(subject, after[0])
    if not sieve.differences and not sieve.same:
        note = "it is masked, shows the time or differs between two identical requests"
        return Comparison(expect, False, False, actual, f"proves nothing: {note}")
    paths = [difference.path for difference in sieve.differences]
    note = f"differs at {_some(paths)}" if paths else "the same before and after"
    if sieve.left_out:
        note += f"; left out: {_some([values.path_of(each) for each in sieve.left_out])}"
    return Comparison(expect, bool(paths) == changed, True, actual, note, tuple(sieve.differences))


def steady(subject: Subject, responses: Sequence[Response]) -> bool:
    """Whether the subject selects the same in all the responses, and not the current time."""
    selections = [subject.select(response) for response in responses]
    return _alike(selections) and not any(
        clock.is_now(leaf, responses[0].received) for leaf in values.leaves(selections[:1])
    )


def steady_diff(
    before: Sequence[Response], after: Sequence[Response], masks: Sequence[Subject] = ()
) -> list[Difference]:
    """As `diff`, but only the differences that count."""
    sieve = _Sieve(before, after, masks)
    for location, samples in parts(sieve.responses).items():
        sieve.sift(location, samples)
    return sieve.differences


class _Sieve:
    """Sorts fields into different, same and left out.

    `samples` are one field's values in every response: those before, then those after.
    """

    def __init__(
        self, before: Sequence[Response], after: Sequence[Response], masks: Sequence[Subject]
    ) -> None:
        self.responses = [_without_elements(each, masks) for each in (*before, *after)]
        self.differences: list[Difference] = []
        self.left_out: list[Location] = []
        self.same = 0
        self._split = len(before)
        self._masked = {
            location
            for mask in masks
            if mask.kind is not SubjectKind.CSS
            for response in self.responses
            for location, _ in mask.locate(response) or ()
        }
        if ("body",) in self._masked:
            self._masked.add(("$",))

    def sift_subject(self, subject: Subject) -> None:
        if subject.kind is SubjectKind.BODY:
            self._sift_body()
            return
        selections = [_by_name(subject.locate(each) or []) for each in self.responses]
        settled = self._steady([set(selection) for selection in selections])
        for matches in members(selections).values():
            location = next(match[0] for match in reversed(matches) if match is not MISSING)
            samples = [match if match is MISSING else match[1] for match in matches]
            if any(location[:length] in self._masked for length in range(1, len(location))):
                self.left_out.append(location)
            else:
                self.sift(location, samples, settled=settled)

    def sift(self, location: Location, samples: list[Any], *, settled: bool = True) -> None:
        """Sort one field, or each field inside it.

        `settled` is false in a container whose members come and go by themselves: a list that
        grows with each request has items after that it had in neither answer before.
        """
        if self.same > _ENOUGH and _alike(samples):
            return
        types = [values.type_of(sample) for sample in samples]
        transient = "missing" in types and not settled
        if location in self._masked or transient or not self._steady(types):
            self.left_out.append(location)
        elif types[0] != types[-1]:
            self._record(location, samples, same=False)
        elif types[0] in ("object", "array") and any(samples):
            keys = [set(each) if types[0] == "object" else len(each) for each in samples]
            settled = self._steady(keys)
            for key, children in members(samples).items():
                self.sift((*location, key), children, settled=settled)
        else:
            self._sift_leaf(location, samples)

    def _sift_body(self) -> None:
        texts = [exact_text(each) for each in self.responses]
        documents = [each.json for each in self.responses]
        # Where the fields are all the same, what is left to differ is how they are written.
        if all(each.is_json for each in self.responses) and not _alike(documents):
            self.sift(("$",), documents)
        elif all(each.is_html for each in self.responses) and not self._steady(texts):
            self.sift(("body",), _without_tokens(texts, self._split))
        else:
            self.sift(("body",), texts)

    def _sift_leaf(self, location: Location, samples: list[Any]) -> None:
        identical = samples.count(samples[0]) == len(samples)
        if identical and not clock.is_now(samples[0], self.responses[0].received):
            self.same += 1
            return
        pairs = list(zip(samples, self.responses, strict=True))
        times = [clock.is_now(sample, response.received) for sample, response in pairs]
        plain = [
            without_circumstances(sample, response) if isinstance(sample, str) else sample
            for sample, response in pairs
        ]
        if all(times) or not self._steady(samples if any(times) else plain):
            self.left_out.append(location)
        else:
            self._record(location, samples, same=samples[0] == samples[-1] or plain[0] == plain[-1])

    def _record(self, location: Location, samples: list[Any], *, same: bool) -> None:
        if same:
            self.same += 1
        else:
            self.differences.append(Difference.at(location, samples[0], samples[self._split]))

    def _steady(self, samples: Sequence[Any]) -> bool:
        """Whether the samples before agree with each other, and so do those after."""
        return _alike(samples[: self._split]) and _alike(samples[self._split :])


def _without_tokens(pages: list[str], split: int) -> list[str]:
    """Blank the words that differ between two pages of one side, as a CSRF token or a nonce does.

    The first `split` pages are those before.
    """
    words = [_WORDS.split(page) for page in pages]
    sides = words[:split], words[split:]
    if any(len(page) != len(side[0]) for side in sides for page in side):
        return pages
    varying = [_varying_positions(side) for side in sides]
    if len(words[0]) == len(words[-1]):  # one side may have had the same word twice by chance
        varying = [varying[0] | varying[1]] * 2
    if any(len(positions) * 2 >= len(words[0]) - 1 for positions in varying):
        return pages  # there is no other word
    found = []
    for side, positions in zip(sides, varying, strict=True):
        for page in side:
            found.append("".join("…" if at in positions else w for at, w in enumerate(page)))
    return found


def _varying_positions(pages: list[list[str]]) -> set[int]:
    """The positions at which pages of equal length do not all have the same word."""
    return {at for at, words in enumerate(zip(*pages, strict=True)) if len(set(words)) > 1}


def _alike(samples: Sequence[Any]) -> bool:
    return all(values.equal(samples[0], other) for other in samples[1:])


def _by_name(matches: list[tuple[Location, Any]]) -> dict[object, tuple[Location, Any]]:
    """Key each match by its names and its rank: what a filter selects may move in its array."""
    ranks: Counter[Location] = Counter()
    keyed: dict[object, tuple[Location, Any]] = {}
    for location, value in matches:
        names = tuple(key for key in location if isinstance(key, str))
        ranks[names] += 1
        keyed[names, ranks[names]] = location, value
    return keyed


def without_circumstances(text: str, response: Response) -> str:
    """Blank the time, and the server's own address: the base runs on another port."""
    host, _, port = response.authority.rpartition(":")
    if response.authority and port in text:
        # Inside a redirect's query, the colon is escaped once or twice.
        before_the_port = f"{re.escape(host)}(:|%(25)?3[Aa])" if host else ""
        text = re.sub(before_the_port + re.escape(port) + r"(?!\d)", "\0server", text)
    return clock.without_now(text, response.received)


def _without_elements(response: Response, masks: Sequence[Subject]) -> Response:
    selectors = [mask.selector for mask in masks if mask.kind is SubjectKind.CSS]
    if not selectors or not response.is_html:
        return response
    # The BOM outranks the charset that the headers still declare.
    page = css.without(", ".join(selectors), response.text)
    return replace(response, body=page.encode("utf-8-sig"))


def _actual(subject: Subject, response: Response) -> Any:
    matches = subject.select(response) or [None]
    if subject.kind is SubjectKind.BODY:
        return values.excerpt(response.text)
    return matches[0] if len(matches) == 1 else matches


def _some(paths: Sequence[str]) -> str:
    paths = list(dict.fromkeys(paths))
    return ", ".join(paths[:3]) + (f" and {len(paths) - 3} more" if len(paths) > 3 else "")
