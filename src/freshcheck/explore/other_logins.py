"""Makes the same request for another login, who may not get the page that has its form."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from urllib.parse import parse_qsl, urlencode

from .. import redaction
from ..client.response import Response
from ..errors import UnreachableError, UsageError
from .candidate import DJANGO_TOKEN_FIELD, Candidate, Keys, without_credentials, without_csrf_token
from .pages import made_up_token
from .sender import Sender


def sent_as(sender: Sender, candidate: Candidate, login: str) -> Candidate:
    """With no login, it also goes without the credentials in its headers."""
    keys = (*sender.shared, *candidate.keys)
    if login or without_credentials(keys) == keys:
        return replace(candidate, login=login)
    return replace(candidate, login="", is_bare=True, keys=without_credentials(candidate.keys))


def without_its_page(sender: Sender, candidate: Candidate) -> Candidate:
    """The request as its form sends it. If that needs a token of the session, it keeps its page."""
    if not candidate.page:
        return candidate
    with contextlib.suppress(UsageError, UnreachableError):
        page = sender.send(Candidate("GET", candidate.page, login=candidate.login), ()).response
        if (keys := _direct_keys(sender, candidate, page)) is not None:
            return replace(candidate, keys=keys, page="")
    return candidate


def _direct_keys(sender: Sender, candidate: Candidate, page: Response) -> Keys | None:
    step, token = sender.steps(candidate)[-1], made_up_token(page)
    if step.submission is None:
        return (*token, *without_csrf_token(candidate.keys)) if token else None
    request = step.submission.request(page, step.request)
    if request.header("Content-Type") != "application/x-www-form-urlencoded":
        return None
    pairs = parse_qsl((request.body or b"").decode(), keep_blank_values=True)
    fields = [pair for pair in pairs if not (token and pair[0] == DJANGO_TOKEN_FIELD)]
    if any(redaction.is_secret(*pair) or pair[0] == "nonce" for pair in fields):
        return None
    headers = [pair for pair in candidate.keys if pair[0] == "headers"]
    return (*token, *headers, ("data_raw", urlencode(fields)))
