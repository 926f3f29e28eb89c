"""Which differences in an answer are likely mistakes. `effects` judges its own."""

from __future__ import annotations

from collections.abc import Sequence

from ..client.response import Response
from .comparing import Compared
from .denials import Wants, is_let_in, wanted_by
from .finding import has_crashed


def _is_served(response: Response) -> bool:
    """A redirect that did nothing may only lead to another page that wants the login."""
    did_nothing = response.effects is not None and response.effects.only_reads
    return is_let_in(response) and not (response.status >= 300 and did_nothing)


def lost_check(compared: Compared, everything: Sequence[Compared]) -> str:
    """What no longer turns the request away, in words. Empty if nothing was lost."""
    if not compared.before or compared.was_refused or has_crashed(compared.finding.answer):
        return ""
    candidate, old = compared.finding.candidate, compared.before[0].response
    if is_let_in(old) or old.status >= 500 or not _is_served(compared.after[0]):
        return ""
    wants = wanted_by(old)
    if wants in (Wants.LOGIN, Wants.CREDENTIALS) or (wants and not candidate.login):
        return "it is no longer refused" if candidate.login else "it no longer needs a login"
    # A 404 was a refusal if the old code had the same thing for somebody else, or for another row.
    original = compared.finding.original
    others = (
        c for c in everything if c.finding.candidate.name == candidate.name or c.finding is original
    )
    was_there = any(each.before and is_let_in(each.before[0].response) for each in others)
    if wants or (old.status == 404 and was_there):
        return f"{candidate.login or 'a visitor with no login'} is no longer refused"
    return ""
