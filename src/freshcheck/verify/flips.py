"""Which steps of a scenario went otherwise on old code. What varies by itself does not count."""

from __future__ import annotations

from collections.abc import Sequence

from .. import effects
from ..client.response import Response
from ..expect.comparison import compare, steady, steady_diff
from .playback import Playback, reached, responses
from .steps.visitor import Played


def flipped_steps(olds: Sequence[Playback], news: Sequence[Playback]) -> set[int]:
    """The positions of those with an expectation that is false in all `olds`, and true now."""
    found = set()
    for position in range(len(news[0])):
        if not reached(news, position):
            break
        if _is_a_dead_end(olds, position) and not any(new[position].dead_ends for new in news):
            found.add(position)
        elif reached(olds, position) and _has_flipped(olds, news, position):
            found.add(position)
    return found


def differing_steps(olds: Sequence[Playback], news: Sequence[Playback]) -> set[int]:
    """The positions of those that fail in all `olds`, or have another answer or other effects."""
    found = flipped_steps(olds, news)
    for position, played in enumerate(news[0]):
        if not reached((*olds, *news), position) or not all(new[position].passed for new in news):
            break
        before, after = responses(olds, position), responses(news, position)
        crashed = all(old[position].answer.crashes for old in olds)
        if crashed and not any(new[position].answer.crashes for new in news):
            found.add(position)
        elif steady_diff(before, after, played.step.masks) or _effects_differ(before, after):
            found.add(position)
    return found


def _effects_differ(before: Sequence[Response], after: Sequence[Response]) -> bool:
    olds = [each.effects for each in before if each.effects]
    return bool(effects.differences(olds, [each.effects for each in after if each.effects]))


def crash_of(played: Played) -> tuple[bool, list[str]]:
    """Equal for two steps that crashed in the same way, wherever the line has moved."""
    crashes = (*played.answer.crashes, *(c for job in played.answer.jobs for c in job.crashes))
    return played.response.status == 500, sorted({crash.type for crash in crashes})


def _has_flipped(olds: Sequence[Playback], news: Sequence[Playback], position: int) -> bool:
    step, before = news[0][position].step, responses(olds, position)
    for number, expectation in enumerate(step.expectations):
        earlier = [old[position].outcomes[number] for old in olds]
        was_false = all(outcome.conclusive and not outcome.passed for outcome in earlier)
        is_true = all(new[position].outcomes[number].passed for new in news)
        # A field's presence can be steady while its value is not.
        is_steady = expectation.is_about_presence or steady(expectation.subject, before)
        if is_true and is_steady and was_false:
            return True
    after = responses(news, position)
    for subject in (subject for subject, changed in step.comparisons if changed):
        if compare(subject, changed=True, before=before, after=after, masks=step.masks).differences:
            return True
    return False


def _is_a_dead_end(olds: Sequence[Playback], position: int) -> bool:
    """Whether the old code always lacks what this step captures, or the form that it submits."""
    return all(position < len(old) and old[position].dead_ends for old in olds)
