"""The new code on a side, for the requests of a plain `contract` that nobody wrote."""

from __future__ import annotations

import contextlib
from dataclasses import replace

from ..client.request import Request
from ..client.response import Response
from ..errors import NoSandboxError, UnreachableError
from ..evidence.verdict import Ground
from ..services import commands
from ..sides.side import Side
from ..verify import exchange
from ..verify.run import Run
from ..verify.scenario import Login
from ..verify.steps.report import require_login
from ..verify.steps.visitor import Visitor


class StandIn:
    """It boots for its first request. `anonymous` has the headers that every request gets."""

    def __init__(self, run: Run, login: Login | None, anonymous: Request) -> None:
        self._run, self._login, self._shared = run, login, anonymous
        self._exit = contextlib.ExitStack()
        self._side: Side | None = None
        self._obstacle: NoSandboxError | None = None

    @property
    def has_booted(self) -> bool:
        return self._side is not None

    def close(self) -> None:
        self._exit.close()

    def send(self, request: Request, shared: Request) -> Response:
        """`shared` has the headers of the login on the real server, which this one replaces.

        Raises NoSandboxError, with the reason for a skip, if no sandbox can answer it.
        """
        run, side = self._run, self._booted()
        assert side.server
        own = tuple(header for header in request.headers if header not in shared.headers)
        request = replace(request, headers=own).with_defaults(self._shared.headers)
        earlier, timeout = len(side.refusals), run.session.options.timeout
        answer = exchange.send(
            side.config, side.server, request, timeout=timeout, marks=run.unfired_marks()
        )
        if side.sandbox.failure:
            raise self._give_up(side.sandbox.failure)
        if len(side.refusals) > earlier and (answer.crashes or answer.response.status >= 400):
            run.object(Ground.REFUSED)
            raise NoSandboxError(side.refused(earlier)[0])
        run.credit(request, answer)
        return answer.response

    def _booted(self) -> Side:
        if self._obstacle:
            raise self._obstacle
        if self._side is None:
            try:
                self._side = self._boot()
            except (NoSandboxError, UnreachableError) as error:
                raise self._give_up(error) from None
        return self._side

    def _boot(self) -> Side:
        run, session = self._run, self._run.session
        if not (session.recipe and commands.takes_port(session.recipe.command)):
            raise NoSandboxError("A sandbox needs a `command` with {port}.")
        side = self._exit.enter_context(session.side({}))
        server = session.serve_beside(side)
        if self._login:
            visitor = Visitor(side.config, server, session.options.timeout, run.seen.secrets)
            self._exit.callback(visitor.close)
            require_login(visitor, self._login)
            self._shared = visitor.signed(self._shared)
        return side

    def _give_up(self, error: NoSandboxError | UnreachableError) -> NoSandboxError:
        self._run.seen.note(
            f"Only the description's own examples were sent, as there is no sandbox. {error} "
            f"{error.next} With --no-sandbox, the ids that answers give are used on the real data."
        )
        self._obstacle = NoSandboxError("it needs values of freshcheck's choice, and so a sandbox")
        return self._obstacle
