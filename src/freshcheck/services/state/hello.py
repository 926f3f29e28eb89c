"""Asks a server about itself, with a request that the middleware answers in the app's place."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from ...client.request import Request
from ...client.response import Response
from ...errors import FreshcheckError
from ...protocol import HELLO_PATH, PROBE_HEADER, Plan, Report
from ...stamp import Stamp
from .plans import PostedPlan

#: On the answer that `run --watch` gives while it has no server behind it.
DOWN_HEADER = "Freshcheck-Down"


class Hello(NamedTuple):
    """An HTTP answer. With no stamp, the server has no ledger; with no report, it is sealed off."""

    status: int
    stamp: Stamp | None
    report: Report | None
    is_another_version: bool = False  # of freshcheck, so its report cannot be read


def get(url: str, path: str, timeout: float) -> Hello | None:
    """A plain GET that reaches the app. None if nothing answers in time."""
    answer = _get(url, path, timeout)
    return Hello(answer.status, answer.stamp, None) if answer else None


def _get(url: str, path: str, timeout: float, *headers: tuple[str, str]) -> Response | None:
    # Not at the top, so that httpx is imported while the server boots.
    from ...client.http import Client
    from ...client.incoming import MalformedAnswerError

    # No certificate is checked, so nothing secret may be sent this way.
    request = Request(path, headers=(("Connection", "close"), *headers), insecure=True)
    try:
        return Client(url, timeout=timeout).send(request, read_body=False)
    except MalformedAnswerError:
        return Response(400)  # a server with a badly written error page is still up
    except FreshcheckError:
        return None


def hello(
    url: str, root: Path, *, timeout: float = 3, linger: float = 0, reloader: bool = False
) -> Hello | None:
    """Ask the server for its report. None if nothing answers in time."""
    return ask(url, root, Plan(hello=True, linger=linger, reloader=reloader), timeout)


def ask(url: str, root: Path, plan: Plan, timeout: float) -> Hello | None:
    """Have the middleware carry out a `hello` plan."""
    with contextlib.closing(PostedPlan(root, plan)) as posted:
        # The query keeps a cache in between from answering.
        answer = _get(url, f"{HELLO_PATH}?{posted.token[:8]}", timeout, posted.header)
        if answer is None or answer.header(DOWN_HEADER) == "1":
            return None
        echoed = answer.header(PROBE_HEADER) == posted.token
        report = posted.report(wait=5 if echoed and answer.status == 200 else 0, finish=5)
        stamp = report.stamp if report else answer.stamp
        return Hello(answer.status, stamp, report, posted.met_another_version)


def census(url: str, root: Path, first: Report, workers: Collection[int]) -> list[Report]:
    """A report from each worker that will give one.

    No request can be aimed at a worker, so several go at once and each keeps its worker busy.
    """
    reports = {first.pid: first}
    deadline = time.monotonic() + 4
    while first.pid in workers and set(workers) - reports.keys() and time.monotonic() < deadline:
        with ThreadPoolExecutor(len(workers)) as pool:
            pending = []
            for _ in workers:
                pending.append(pool.submit(hello, url, root, linger=0.02 * len(workers)))
                time.sleep(0.01)
        answers = (future.result() for future in pending)
        reports |= {a.report.pid: a.report for a in answers if a and a.report}
    return list(reports.values())
