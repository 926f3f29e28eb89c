"""Performs steps on one server as one client, with its cookies, its login and its captures."""

from __future__ import annotations

import copy
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from ...client import origins, outgoing, variables
from ...client.forms import FormError
from ...client.request import Request
from ...client.response import Ending, Response, Until
from ...config import Config
from ...errors import UsageError
from ...expect.expectation import Outcome
from ...expect.subject import SubjectKind
from ...protocol import Mark
from ...redaction import SHORTEST_COOKIE, is_identifier
from ...services import logs
from ...services.ownership import Server
from .. import exchange
from ..exchange import Answer
from ..scenario import Login, Step
from . import logins
from .parsing import LAST_URL

# A server writes its access log after it has answered.
_LOG_DELAY = 1.0
_FORM_TYPES = ("application/x-www-form-urlencoded", "multipart/form-data", "text/plain")


@dataclass(frozen=True)
class Played:
    """A step, and what one server answered to it.

    With an `obstacle`, the step's own request was never sent, and `answer` is the one before.
    """

    step: Step
    answer: Answer
    obstacle: UsageError | None = None
    login: str = ""  # the name of the login that the step belongs to
    timed_out: bool = False  # it waited in vain

    @property
    def response(self) -> Response:
        return self.answer.response

    @cached_property
    def outcomes(self) -> tuple[Outcome, ...]:
        """One for each of the step's expectations."""
        if self.obstacle:
            return ()
        return tuple(each.check(self.response) for each in self.step.expectations)

    @property
    def status_expected(self) -> bool:
        """Whether the step asked about the status, and got what it asked for."""
        pairs = zip(self.step.expectations, self.outcomes, strict=False)
        if stated := [outcome.passed for each, outcome in pairs if each.about_status]:
            return all(stated)
        return any(
            subject.about_status and not changed for subject, changed in self.step.comparisons
        )

    @cached_property
    def dead_ends(self) -> tuple[Outcome, ...]:
        """The failures that leave later steps nothing to go on with."""
        if self.obstacle:
            return (Outcome("the request can be made", False, note=str(self.obstacle)),)
        return tuple(filter(None, (each.failure(self.response) for each in self.step.captures)))

    @property
    def findings(self) -> tuple[Outcome, ...]:
        """The outcomes, and the failures that the step did not have to ask about."""
        response = self.response
        implied = [self.step.unwanted_status(response.status)]
        # A login form answers with a redirect, and a page may turn a stranger away.
        if (self.login or self.obstacle) and response.status < 400:
            implied = []
        if response.ending is Ending.BROKEN and not self.obstacle:
            note = "it broke off, as when its handler crashes"
            implied.append(Outcome("the stream holds", False, note=note))
        return (*filter(None, implied), *self.outcomes, *self.dead_ends)

    @property
    def passed(self) -> bool:
        return all(outcome.passed for outcome in self.findings)


class Visitor:
    """Close it to end its Django session. All that must stay secret is added to `secrets`."""

    def __init__(self, config: Config, server: Server, timeout: float, secrets: set[str]) -> None:
        from ...client.cookies import Jar  # not at the top, so that the server starts sooner

        self._config, self._server, self.timeout = config, server, timeout
        self._secrets = secrets
        self._jar = Jar()
        self._host = exchange.host_header(config, server)
        origin = origins.of(server.url, dict(self._host).get("Host"))
        self._captured: dict[str, Any] = {variables.ORIGIN: origin, LAST_URL: server.url}
        self._credentials: tuple[tuple[str, str], ...] = ()
        self._session: logins.DjangoSession | None = None
        self._last: Answer | None = None
        self._log = server.launch.log if server.launch else None
        self._log_start = logs.size(self._log)
        self.read_mail_from(None)
        #: If set, no step waits for longer than this for its expectations to hold.
        self.patience: float | None = None

    def read_mail_from(self, caught: Sequence[Any] | None) -> None:
        """The subject `mail` is what is added to this list from now on."""
        self._mail, self._mail_start = caught, len(caught or ())

    def close(self) -> None:
        if self._session:
            # The app may have moved the session to a new key, as after a change of password.
            keys = {self._session.key, *(v for n, v in self.cookies if n == self._session.cookie)}
            logins.end_sessions(self._config, self._server, keys, min(self.timeout, 5))
            self._session = None

    def fork(self) -> Visitor:
        """One with the same login, whose new cookies this one does not get. Do not close it."""
        other = copy.copy(self)
        other._jar, other._captured = self._jar.copy(), dict(self._captured)
        return other

    def signed(self, request: Request) -> Request:
        """The request with the login's headers and cookies, for use outside this visitor."""
        request = self._with_csrf_token(request)
        cookies = "; ".join(f"{name}={value}" for name, value in self.cookies)
        request = request.with_defaults(self.headers)
        return request.with_defaults([("Cookie", cookies)] if cookies else [])

    @property
    def headers(self) -> list[tuple[str, str]]:
        return [*self._credentials, *self._host]

    @property
    def cookies(self) -> list[tuple[str, str]]:
        return self._jar.held()

    def log_in(self, login: Login) -> Played | None:
        """Returns the step that failed, if one did. No canary is armed."""
        if login.credentials is None:
            self._session = logins.open_session(
                self._config, self._server, login.name, self.timeout
            )
            self._jar.give(self._session.cookie, self._session.key)
            self._secrets.add(self._session.key)
            return None
        for step in login.steps:
            played = self.perform(step, (), login=login.name)
            if not played.passed:
                return played
        request = login.credentials(self._captured)
        self._credentials = request.headers
        self._secrets.update(request.secrets)
        self._log_start = logs.size(self._log)
        return None

    def perform(self, step: Step, marks: Sequence[Mark], *, login: str = "") -> Played:
        try:
            step = self._filled(step)
        except UsageError as error:
            if self._last is None:
                raise
            return Played(step, Answer(self._last.response, self._last.freshness), error, login)
        self._secrets.update(step.request.secrets, step.secrets)
        played = self._until_it_holds(step, marks, login)
        if not played.obstacle:
            self._capture(step, played.response)
        if not played.response.left:
            self._captured[LAST_URL] = played.response.url
        self._last = played.answer
        return played

    def _capture(self, step: Step, response: Response) -> None:
        for each in step.captures:
            value = each.take(response)
            if value is not None:
                self._captured[each.name] = value
            if isinstance(value, str) and not is_identifier(each.name, value):
                self._secrets.add(value)

    def _filled(self, step: Step) -> Step:
        if step.fill is None:
            return step
        return replace(step.fill(self._captured), title=step.title, inspector=step.inspector)

    def _until_it_holds(self, step: Step, marks: Sequence[Mark], login: str) -> Played:
        began, pause = time.monotonic(), 0.05
        end = began + min(step.wait, self.patience or step.wait)
        played = replace(self._attempt(step, marks), login=login)
        while not played.passed and time.monotonic() < end:
            time.sleep(min(pause, max(end - time.monotonic(), 0)))
            pause = min(pause * 1.5, 1.0)
            again = self._attempt(step, marks)
            # What an earlier attempt ran did not make the expectations hold.
            answer = again.answer.after(played.answer.uncredited())
            played = replace(again, answer=answer, login=login)
        cut_short = played.response.ending is Ending.TIMEOUT
        return replace(played, timed_out=cut_short or bool(step.wait and not played.passed))

    def _attempt(self, step: Step, marks: Sequence[Mark]) -> Played:
        request = step.request.with_defaults(self._credentials).with_defaults(self._host)
        if step.submission is None:
            if _is_a_scripts_write(request):
                request = self._with_csrf_token(request)
            return self._with_log(Played(step, self._send(request, marks, step.progress)))
        page = self._send(replace(request, follow=True), marks, None)
        try:
            if page.response.left:
                raise FormError("the page is on another origin", next="Name a page of the app.")
            request = step.submission.request(page.response, request)
        except FormError as error:
            return Played(step, page, error)
        return self._with_log(Played(step, self._send(request, marks, step.progress).after(page)))

    def _with_csrf_token(self, request: Request) -> Request:
        """With Django's token, as a page's script adds it, unless the request has its own."""
        session = self._session
        if session is None or not session.csrf_header:
            return request
        header, cookie = session.csrf_header, session.csrf_cookie
        if request.header(header) is not None or header.lower() in request.omitted:
            return request
        # As in "Copy as cURL": if the browser sent no token, that is the fault to be shown.
        if not _cookie_names(request).isdisjoint((session.cookie, cookie)):
            return request
        token = dict(self.cookies).get(cookie) if cookie else session.csrf_token
        if not token:
            token = session.csrf_token
            self._jar.give(cookie, token)
        self._secrets.add(token)
        return request.with_defaults([(header, token)])

    def _send(self, request: Request, marks: Sequence[Mark], until: Until | None) -> Answer:
        try:
            answer = exchange.send(
                self._config,
                self._server,
                request,
                timeout=self.timeout,
                marks=marks,
                jar=self._jar,
                until=until,
                patience=self.patience,
            )
        finally:
            self._secrets.update(v for v in self._jar.values if len(v) >= SHORTEST_COOKIE)
        self._secrets.update(answer.response.secrets)
        return answer

    def _with_log(self, played: Played) -> Played:
        """With what the server has logged and mailed since the first step, if this one asks."""
        log = self._log if played.step.is_about(SubjectKind.LOG) else None
        mail = self._mail if played.step.is_about(SubjectKind.MAIL) else None
        if log is None and mail is None:
            return played
        end = time.monotonic() + _LOG_DELAY
        while True:
            response = replace(
                played.response,
                log=logs.since(log, self._log_start) if log else None,
                mail=None if mail is None else list(mail[self._mail_start :]),
            )
            played = replace(played, answer=replace(played.answer, response=response))
            if played.passed or time.monotonic() > end:
                return played
            time.sleep(0.05)


def _is_a_scripts_write(request: Request) -> bool:
    """Whether no HTML form could send it. A form has to bring its own CSRF token."""
    if request.method == "POST":
        return not (request.header("Content-Type") or "").lower().startswith(_FORM_TYPES)
    return request.method not in ("GET", "HEAD", "OPTIONS")


def _cookie_names(request: Request) -> set[str]:
    pairs = outgoing.cookie_pairs(request.header("Cookie") or "")
    return {pair.partition("=")[0] for pair in pairs} | {each.name for each in request.jar}
