"""Candidates from the past: saved checks, earlier probes, and what the server has served."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from ..checks.declared import read_checks
from ..config import Config
from ..errors import UsageError
from ..proof.searches import Searches
from ..receipts import storage
from ..redaction import MASK
from ..system import served
from .candidate import FLAGS, Candidate, Source, quoted

_LATEST = 20
_ASSERTIONS = ("path", "method", "expect", "changed", "unchanged", "mask", "capture", "follow")
_WRITES = ("-X", "--request", "--data", "-d", "-F", "--form", "--send")


def candidates(config: Config) -> Iterator[Candidate]:
    for check in read_checks(config):
        if check.steps and not check.unsafe and (found := _of_step(check.method, check.steps[0])):
            yield found
    for path in (*Searches(config.root).paths()[:_LATEST], *_probed(config)):
        if path.startswith("/") and "${" not in path and MASK not in path:
            yield Candidate("GET", quoted(path), source=Source.EARLIER)
    for target in served.read(str(config.root)) if config.remember_requests else ():
        path, _, query = target.partition("?")
        query = "&".join(pair for pair in query.split("&") if not pair.endswith(MASK))
        yield Candidate("GET", quoted(f"{path}?{query}".rstrip("?")), source=Source.SERVED)


def _of_step(method: str, step: Mapping[str, Any]) -> Candidate | None:
    keys = {key: value for key, value in step.items() if key not in _ASSERTIONS}
    if "submit" in keys or not keys.keys() <= FLAGS.keys() or not step["path"].startswith("/"):
        return None
    lists = {key: [value] if isinstance(value, str) else value for key, value in keys.items()}
    pairs = tuple((key, item) for key, items in lists.items() for item in items)
    return Candidate(method, step["path"], pairs, source=Source.EARLIER)


def _probed(config: Config) -> Iterator[str]:
    """The paths of the latest probes that only read."""
    for file in storage.paths(config.root)[: -_LATEST - 1 : -1]:
        with contextlib.suppress(UsageError):
            words = storage.load(file).command
            if words[:1] == ["probe"] and not any(word.startswith(_WRITES) for word in words):
                yield from (word for word in words if word.startswith("/"))
