"""Plays a scenario's steps on one server, be it the new code, the old code or a copy."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

from ..client import origins
from ..client.response import Response
from ..errors import UsageError
from ..protocol import Mark
from ..services.host import ports
from ..services.ownership import Server
from ..sides.session import DataSession
from ..sides.side import Side
from .exchange import CutShortError
from .scenario import Scenario
from .steps.visitor import Played, Visitor

#: One pass through a scenario. It ends early where a step, or the login, leaves no way on.
Playback = tuple[Played, ...]


def play(
    session: DataSession,
    server: Server,
    scenario: Scenario,
    marks: Sequence[Mark] = (),
    *,
    side: Side | None = None,
    go_on: bool = False,
    patience: float | None = None,
) -> Playback:
    """`server` is that of `side`, or else the session's own or the one that it found running.

    It stops at the first step that fails, unless it is to `go_on` for as long as it can.
    """
    _require_own_origins(session, scenario)
    side = side or session.sandbox
    config = side.config if side else session.config
    visitor = Visitor(config, server, session.options.timeout, scenario.secrets)
    visitor.patience = patience
    visitor.read_mail_from(side.mail if side else None)
    with contextlib.closing(visitor), scenario.time_limit.resumed():
        if scenario.login and (failed := visitor.log_in(scenario.login)):
            return (failed,)
        done: list[Played] = []
        for step in scenario.steps:
            visitor.timeout = min(session.options.timeout, scenario.time_limit.for_a_request())
            try:
                done.append(visitor.perform(step, marks))
            except CutShortError as error:
                error.position = len(done)
                raise
            if done[-1].dead_ends or not (go_on or done[-1].passed):
                break
    return tuple(done)


def replay(
    session: DataSession, server: Server, scenario: Scenario, *, patience: float | None = None
) -> Playback:
    """Reset the session's data if the scenario asks for that, and play it once more."""
    if scenario.reset:
        session.reset()
    return play(session, server, scenario, go_on=True, patience=patience)


def reached(playbacks: Sequence[Playback], position: int) -> bool:
    """Whether each playback got as far as sending the step at this position."""
    return all(
        position < len(each) and not (each[position].obstacle or each[position].login)
        for each in playbacks
    )


def responses(playbacks: Sequence[Playback], position: int) -> list[Response]:
    """Each playback's response to the step at this position."""
    return [playback[position].response for playback in playbacks]


def _require_own_origins(session: DataSession, scenario: Scenario) -> None:
    """A full URL may name the checkout's usual port while a private copy answers in its place."""
    config = session.config
    for step in scenario.steps:
        if not step.origin:
            continue
        urls = [server.url for server in (session.server, session.running) if server]
        urls.append(config.url or ports.url_for(ports.own(config.root)))
        if not any(origins.same(step.origin, url) for url in urls):
            raise UsageError(
                f"{step.origin} is not this project's server, which is on {urls[0]}.",
                next=f"Give the path alone, or name the server with --url {step.origin}",
            )
