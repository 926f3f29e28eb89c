"""A probe's steps, in order: take the before, restart, read the change, inquire.

Importing all of the probe takes as long as a small app's boot. So this file imports only what
starting a server needs, and the rest comes in while that server boots.
"""

from __future__ import annotations

import functools
import time
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from ..config import Config
from ..errors import StrangerError, UnreachableError
from ..server.options import ServerOptions
from ..server.session import Session
from .question import Question
from .verdict import Verdict

if TYPE_CHECKING:
    from ..change.reading import Change
    from ..change.tree import Tree
    from .before import Before
    from .inquiry import Inspector
    from .result import ProbeResult


def run_probe(
    config: Config,
    question: Question,
    options: ServerOptions,
    inspect: Inspector | None,
    meanwhile: Callable[[], object],
) -> ProbeResult:
    try:
        with Session(config, options) as session:
            result = _probe(session, question, inspect, meanwhile)
    except (UnreachableError, StrangerError) as error:
        from .result import result_of_error

        result = result_of_error(error)
    from .inquiry import redactor_for

    request = f"{question.request.method} {question.request.path}"
    return replace(result, request=request).redacted(redactor_for(config, question, result))


def _probe(
    session: Session, question: Question, inspect: Inspector | None, meanwhile: Callable[[], object]
) -> ProbeResult:
    config = session.config

    @functools.cache
    def tree() -> Tree | None:
        from ..change.tree import read_tree

        return read_tree(config.root, base=question.base, ignore=config.ignore)

    @functools.cache
    def change() -> Change:
        from ..change.reading import change_in

        return change_in(tree())

    def prepare() -> bool:
        """Whether the launch may have taken files that were gone when the tree was read."""
        late = None if tree.cache_info().currsize else tree()
        meanwhile()
        change()
        _warm_up(question)
        from ..change.movement import may_have_moved_since

        return late is not None and may_have_moved_since(late, launched)

    if config.build or config.restart_command or question.base:
        tree()  # an edit during those commands must show, and an unknown base must start nothing
    earlier = None
    if session.running or not session.may_restart:
        earlier = _from_running(session, question, change())
    launched, too_soon = time.time(), functools.cache(prepare)
    session.serve(meanwhile=too_soon)
    if too_soon():
        session.start_again()  # the ledger misses what a start script or C code read

    from ..change.reading import remember_verified
    from .inquiry import Inquiry

    inquiry = Inquiry(session, question, change(), earlier, inspect)
    result = inquiry.conduct()
    if result.verdict is Verdict.VERIFIED:
        remember_verified(config.root, inquiry.change)
    return result


def _from_running(session: Session, question: Question, change: Change) -> Before | None:
    from . import before, breakage

    breakage.refuse_if_broken(session, change)
    return before.from_running(session, question, change) if session.may_restart else None


def _warm_up(question: Question) -> None:
    from . import inquiry, jsonpath  # noqa: F401

    if question.request.follow:
        import httpcore  # noqa: F401

        from .client import routed  # noqa: F401
