"""Asks a server about itself, with a request that the middleware answers in the app's place."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Collection
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, urlsplit

from ..protocol import PROBE_HEADER, Plan, Report
from ..stamp import Stamp
from .letters import Letter

PATH = "/.freshcheck"
#: On the answer that `run --watch` gives while it has no server behind it.
DOWN_HEADER = "Freshcheck-Down"

Idle = Callable[[], None]


class Hello(NamedTuple):
    """An HTTP answer. With no stamp, the server has no ledger; with no report, it is sealed off."""

    status: int
    stamp: Stamp | None
    report: Report | None


def get(url: str, path: str, timeout: float, *headers: tuple[str, str]) -> Hello | None:
    answer = _get(url, path, timeout, dict(headers))
    return Hello(answer[0], Stamp.from_headers(answer[1]), None) if answer else None


def _get(
    url: str, path: str, timeout: float, headers: dict[str, str], idle: Idle | None = None
) -> tuple[int, list[tuple[str, str]]] | None:
    # Not at the top: a server that is not yet running should not wait for this import.
    import h11

    from .wire import Wire

    parts = urlsplit(url)
    target = quote(parts.path + path, safe="/?&=%:+,;@").encode()
    pairs = {"Host": parts.netloc, "Connection": "close", **headers}.items()
    try:
        with contextlib.closing(Wire(url, timeout, idle)) as wire:
            status, raw = wire.greet(target, [(n.encode(), v.encode()) for n, v in pairs])
    except (OSError, UnicodeError, h11.LocalProtocolError):
        return None
    return status, [(name.decode("latin-1"), value.decode("latin-1")) for name, value in raw]


def hello(
    url: str,
    root: Path,
    *,
    timeout: float = 3,
    linger: float = 0,
    reloader: bool = False,
    idle: Idle | None = None,
) -> Hello | None:
    """None if nothing answers in time. With `idle`, it waits until that raises."""
    with contextlib.closing(
        Letter(root, Plan(hello=True, linger=linger, reloader=reloader))
    ) as letter:
        # The query keeps a cache in between from answering.
        answer = _get(url, f"{PATH}?{letter.token[:8]}", timeout, dict([letter.header]), idle)
        if answer is None or (DOWN_HEADER, "1") in answer[1]:
            return None
        status, headers = answer
        echoed = any(n.lower() == PROBE_HEADER.lower() and v == letter.token for n, v in headers)
        report = letter.report(wait=5 if echoed and status == 200 else 0, finish=5)
        return Hello(status, report.stamp if report else Stamp.from_headers(headers), report)


def census(url: str, root: Path, first: Report, workers: Collection[int]) -> list[Report]:
    """A report from each worker that will give one.

    No request can be aimed at a worker, so several go at once and each keeps its worker busy.
    """
    reports = {first.pid: first}
    deadline = time.monotonic() + 4
    while first.pid in workers and set(workers) - reports.keys() and time.monotonic() < deadline:
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(len(workers)) as pool:
            pending = []
            for _ in workers:
                pending.append(pool.submit(hello, url, root, linger=0.02 * len(workers)))
                time.sleep(0.01)
        answers = (future.result() for future in pending)
        reports |= {a.report.pid: a.report for a in answers if a and a.report}
    return list(reports.values())
