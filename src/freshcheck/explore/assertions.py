"""Chooses what a printed probe asserts. Each choice is first held to the answers at hand."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from ..client import values
from ..client.response import Response
from ..effects import EffectDifference
from ..errors import UsageError
from ..expect.comparison import compare, steady
from ..expect.diff import Difference
from ..expect.expectation import parse
from ..expect.subject import parse_subject
from ..redaction import Redactor
from ..system import names
from . import cookies, effect_assertions
from .effect_assertions import literal

_MOST, _LONGEST = 3, 80
_WHOLE = ("$", "body", "css body", "header Location")
# The part of an asset's name that changes with its content.
_CACHE_BUSTER = re.compile(r"[.-](?=[\w-]*\d)[\w-]{6,}(?=(\.\w+)+$)")
_GENERATED = re.compile(r"\d{4}|\d\.\d{3}|(?=[\w-]*\d)[\w-]{12}|[0-9a-f]{8}|\d\d:\d\d")
_CLOCK = re.compile(r"\b\d\d?:\d\d\b|\b(second|minute|hour)s?\b.* ago\b|\bjust now\b")
_PHRASE = re.compile(r"""(?<=["'>])[\w ,.!?-]{4,60}(?=["'<])""")  # a string, or an element's text
_DAY = 24 * 60 * 60


def looks_generated(text: str) -> bool:
    """It may be a process id, a boot time or a random key: steady, but only for one boot."""
    return bool(_GENERATED.search(text))


def moved(differences: Sequence[Difference]) -> list[Difference]:
    """Those whose texts only changed places, as the items of a set do from boot to boot."""
    changed = [each for each in differences if each.kind == "changed"]
    olds = {each.before for each in changed if isinstance(each.before, str)}
    texts = (each for each in changed if isinstance(each.after, str))
    return [each for each in texts if each.after in olds or has_same_words(each)]


def has_same_words(difference: Difference) -> bool:
    """Whether its text only has its words in another order, as one that is joined from a set."""
    old, new = (re.findall(r"\w+", str(each)) for each in (difference.before, difference.after))
    return old != new and sorted(old) == sorted(new)


def is_a_cache_buster(difference: Difference) -> bool:
    """Whether only the version in the URL of a script, a style sheet or an image differs."""
    old, new = (str(each).partition("?")[0] for each in (difference.before, difference.after))
    if difference.kind != "changed" or names.suffix(new) not in names.ASSET_SUFFIXES:
        return False
    return _CACHE_BUSTER.sub("", old) == _CACHE_BUSTER.sub("", new)


def _may_be_a_set(value: object) -> bool:
    return isinstance(value, list) and sum(isinstance(item, str) for item in value) > 1


def _looks_like_now(text: str) -> bool:
    """A time that is given in whole seconds, minutes or days is steady only for a while."""
    now = time.time()
    numbers = {int(digits) for digits in re.findall(r"\d{1,13}", text)}
    if any(abs(number / unit - now) < 31 * _DAY for number in numbers for unit in (1, 1000)):
        return True
    days = (time.gmtime(now + offset) for offset in (-_DAY, 0, _DAY))
    if any({day.tm_year, day.tm_mday} <= numbers for day in days):
        return True
    years = {number for number in numbers if 1900 < number < 2100}
    return bool(_CLOCK.search(text)) and (not years or time.gmtime(now).tm_year in years)


@dataclass(frozen=True)
class Assertions:
    before: Sequence[Response]  # none if the old code gave no answer
    after: Sequence[Response]
    redactor: Redactor
    edited: str  # the changed lines of the places that the request reached

    def flags(
        self, differences: Sequence[Difference], effects: Sequence[EffectDifference]
    ) -> list[str]:
        """Empty if nothing that would pass can be said, or nothing of what the edit changed."""
        status = self.after[0].status
        # One answer cannot show what varies by itself.
        if len(self.after) < 2 or any(each.status != status for each in self.after):
            return []
        differences = [each for each in differences if not is_a_cache_buster(each)]
        if status == 404 and not differences:
            return []
        reordered = moved(differences)
        differences = [each for each in differences if each not in reordered] or differences
        differences.sort(key=lambda each: not self._is_in_the_edit(each.after))
        # The number of queries goes with the data, so it is asserted only if it is the news.
        if differences or any(each.key != "queries" for each in effects):
            effects = [each for each in effects if each.key != "queries" or each.repeated]
        flips = self._first_flips(map(self._wordings, differences[:30]))
        flips += self._first_flips(map(self._effect_wordings, effects[:10]))
        flags = [word for text in flips for word in ("--expect", text)]
        if not flags and differences:
            subjects = [each.path for each in differences[:5]]
            flags = self._comparison((*subjects, "body"), changed=True)
        if not flags and effects:
            flags = self._about_the_mail(effects)
        if not (flags or differences or effects):
            flags = self._unchanged() if self.before else self._about_the_answer()
        if flags and not 200 <= status < 300 and f"status == {status}" not in flags:
            flags = ["--expect", f"status == {status}", *flags]
        return flags

    def _first_flips(self, choices: Iterable[Iterable[str]]) -> list[str]:
        found = (next(filter(self._flips, wordings), "") for wordings in choices)
        return list(dict.fromkeys(filter(None, found)))[:_MOST]

    def _is_in_the_edit(self, value: object) -> bool:
        return isinstance(value, str) and len(value) > 1 and value in self.edited

    def _unchanged(self) -> list[str]:
        flags = self._comparison(_WHOLE, changed=False)
        effects = self.after[0].effects
        if effects and effects.writes:
            flags += self._comparison(("effects $.writes",), changed=False)
        return flags or self._comparison(("status",), changed=False)

    def _effect_wordings(self, difference: EffectDifference) -> Iterator[str]:
        new, name = self.after[0].effects, difference.location[-1]
        shown = (difference.before, difference.after) if difference.key == "rows" else ()
        if new is None or any(self.redactor.data(value, name) != value for value in shown):
            return
        yield from effect_assertions.wordings(difference, new)

    def _about_the_mail(self, effects: Sequence[EffectDifference]) -> list[str]:
        """The text of a mail is not in `effects`."""
        for each in effects:
            if each.location == ("mail", "text") and each.after:
                part = max(re.split(r"…|<now>|<server>", each.after), key=len).strip()[:_LONGEST]
                if part and part not in (each.before or "") and self.redactor.text(part) == part:
                    return ["--expect", f"mail $[?search(@.text, {_json(literal(part))})] exists"]
        return []

    def _wordings(self, difference: Difference) -> Iterator[str]:
        """The most exact first."""
        subject, old, new = difference.path, difference.before, difference.after
        selector, _, attribute = subject.partition(" @")
        is_page = subject.startswith("css ")
        if subject.startswith(cookies.PREFIX):
            yield from _cookie_wordings(difference)
            return
        if subject == "status" and new == 200:  # a bare 200 is refused
            return
        if self.redactor.data(new, subject) == new and difference.kind != "removed":
            if not (is_page and new == "") and not _may_be_a_set(new):
                yield f"{subject} == {_json(new)}"
            if attribute:
                yield f"{selector}[{attribute}={_json(new)}] exists"
            if isinstance(new, str) and new:
                part = _new_part(old if isinstance(old, str) else "", new)
                yield f"{subject} contains {_json(part)}"
                yield f"body contains {_json(part)}"
        yield f"{subject} {'absent' if difference.kind == 'removed' else 'exists'}"
        if difference.kind == "removed" and is_page:
            if attribute:
                yield f"{selector}[{attribute}={_json(old)}] absent"
            yield f"{subject} != {_json(old)}"

    def _flips(self, text: str) -> bool:
        if len(text) > 2 * _LONGEST or "${" in text or self.redactor.text(text) != text:
            return False
        if _looks_like_now(text):
            return False
        if any(each.authority and each.authority in text for each in self.after):
            return False  # the probe's server may have another port
        try:
            expectation = parse(text)
            holds = all(expectation.check(each).passed for each in self.after)
            return holds and not any(expectation.check(each).passed for each in self.before)
        except UsageError:
            return False

    def _comparison(self, subjects: Sequence[str], *, changed: bool) -> list[str]:
        for text in subjects:
            try:
                subject = parse_subject(text)
            except UsageError:
                continue
            is_empty = not any(subject.select(self.after[0]) or ()) and not changed
            outcome = compare(subject, changed=changed, before=self.before, after=self.after)
            if outcome.passed and not is_empty:
                return ["--changed" if changed else "--unchanged", text]
        return []

    def _about_the_answer(self) -> list[str]:
        """With no old answer to go by, a steady part of the new one that the edit spells out."""
        document = self.after[0].json
        keys = list(document) if isinstance(document, dict) else []
        texts = [values.path_of(("$", key)) for key in keys if self._is_in_the_edit(key)]
        for subject in map(parse_subject, texts[:5]):
            for value in (subject.select(self.after[0]) or [])[:1]:
                wordings = self._wordings(Difference(subject.text, "added", after=value))
                text = next(filter(self._flips, wordings), "")
                if text and steady(subject, self.after) and not looks_generated(text):
                    return ["--expect", text]
        for phrase in sorted(_PHRASE.findall(self.edited), key=len, reverse=True)[:10]:
            if self._flips(text := f"body contains {_json(phrase.strip())}"):
                return ["--expect", text]
        return []


def _cookie_wordings(difference: Difference) -> Iterator[str]:
    """Repeated headers are joined by a comma and a space, as the parts of a date are."""
    name, _, attribute = difference.path.removeprefix(cookies.PREFIX).partition(" ")
    part = f"{name}="
    if attribute:
        is_exact = difference.kind != "removed" and attribute != "Expires"
        has_a_value = is_exact and difference.after is not True
        part = f"{attribute}={difference.after}" if has_a_value else attribute
    own = f"{literal(name)}=(?:(?!, [^ ;=]+=).)*; ?(?i:{literal(part)})" if attribute else part
    if difference.kind == "removed":
        yield "header Set-Cookie absent"
        yield f"header Set-Cookie matches {_json(f'^(?!.*{literal(part)})')}"
        yield f"header Set-Cookie matches {_json(f'^(?!.*{own})')}"
    else:
        yield f"header Set-Cookie contains {_json(part)}"
        yield f"header Set-Cookie matches {_json(own)}"


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _new_part(old: str, new: str) -> str:
    """A short text is given whole, and a long one from just before its first difference."""
    new = new.strip("…")
    if len(new) <= _LONGEST:
        return new
    pairs = enumerate(zip(old.strip("…"), new, strict=False))
    position = next((i for i, (a, b) in pairs if a != b), min(len(old), len(new) - 20))
    start = new.rfind(" ", max(position - 30, 0), position) + 1 or max(position - 20, 0)
    return new[start : start + 60].strip()
