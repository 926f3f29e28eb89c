"""Makes one observation from what the server, its workers and a command reported of one work."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from dataclasses import replace
from urllib.parse import unquote, urlsplit

from ..change.reading import Change, is_lock_file
from ..evidence.observation import Observation, Result
from ..protocol import Crash, Mark, Raised, Report
from ..redaction import is_secret
from ..system import disk, names, store
from .exchange import Answer
from .jobs import JobResult
from .result import crash_text
from .scenario import Login, Step
from .seen import sources_in, taken_by


class Sighting:
    """An observation in the making. Only the files of `change` are noted."""

    def __init__(self, change: Change) -> None:
        self.fired: set[Mark] = set()
        self.crashes: list[Crash] = []  # but for those whose status was expected
        self._change = change
        self._paths = {p for f in change.differences for p in (f.path, *f.places[0].products)}
        self._raised: dict[Mark, Raised] = {}
        self._unwatched: set[Mark] = set()
        self._has_ledger = False
        self._loaded: set[str] = set()
        self._built: set[str] = set()
        self._served: set[str] = set()

    def add_process(self, report: Report) -> None:
        """What the process had loaded, whatever it ran."""
        taken = taken_by(report)
        self._has_ledger = True
        self._unwatched.update(report.unwatched)
        self._loaded |= self._paths & taken
        self._built |= self._paths & sources_in(report)
        for folder in self._change.tree.submodules if self._change.tree else ():
            if any(path.startswith(f"{folder}/") for path in taken):
                self._loaded.add(folder)

    def add_canaries(self, fired: Collection[Mark], raised: Iterable[Raised]) -> None:
        self.fired.update(fired)
        self._raised |= {each.mark: each for each in raised}

    def add_jobs(self, jobs: Iterable[JobResult]) -> None:
        for job in jobs:
            self.crashes += job.crashes
            if job.report:
                self.add_process(job.report)
                self.add_canaries(job.fired, job.report.raised)

    def add_answer(self, answer: Answer, *, status_expected: bool) -> None:
        self.crashes += [c for c in answer.crashes if not (c.caused_status and status_expected)]
        self.add_canaries(answer.fired, answer.raised)
        self.add_jobs(answer.jobs)
        if report := answer.freshness.report:
            self.add_process(report)
            # Only a server's packages are held against a lock file.
            self._loaded.update(filter(is_lock_file, self._paths))
        if answer.response.body:
            self._add_served(answer)

    def _add_served(self, answer: Answer) -> None:
        """A file was served if the answer has its bytes and the URL has its name."""
        tree, report = self._change.tree, answer.freshness.report
        digest, asked = disk.digest(answer.response.body), _stem(urlsplit(answer.response.url).path)
        for path, entry in tree.entries.items() if tree else ():
            if entry.new.digest == digest and _stem(path) == unquote(asked):
                self._served.add(path)
        for each in report.inputs if report else ():
            # The compressed copy of a bundle is built from that bundle's sources too.
            if each.built_from and _stem(each.path) == unquote(asked):
                if digest in each.digests or each.path.endswith((".gz", ".br")):
                    self._served.update(each.built_from)

    def observation(self, what: str, key: str, result: Result) -> Observation:
        """A crash makes it broken, whatever the `result`."""
        return Observation(
            what,
            key,
            Result.BROKE if self.crashes else result,
            crash_text(self.crashes[0]) if self.crashes else "",
            fired=frozenset(self.fired),
            raised=tuple(each for mark, each in self._raised.items() if mark not in self.fired),
            unwatched=frozenset(self._unwatched - self.fired),
            has_ledger=self._has_ledger,
            loaded=frozenset(self._loaded),
            built=frozenset(self._built),
            served=frozenset(self._served),
        )


def _stem(path: str) -> str:
    """The name up to its first dot, after which a collected copy may have a hash."""
    return names.base(path).partition(".")[0]


def of_step(
    change: Change,
    step: Step,
    login: Login | None,
    answer: Answer,
    *,
    passed: bool,
    status_expected: bool,
) -> Observation:
    """`step` is as it was written, with its placeholders for captured values."""
    sighting, status = Sighting(change), answer.response.status
    sighting.add_answer(answer, status_expected=status_expected)
    what = f"{step.name}, as {login.name}" if login else step.name
    result = Result.PASSED if passed else Result.FAILED
    seen = sighting.observation(what, _key_of(step, login) or what, result)
    if status == 500 and not (status_expected or sighting.crashes):
        return replace(seen, result=Result.BROKE, error="it answered 500")
    return replace(seen, expects_errors=status_expected and status >= 300)


def _key_of(step: Step, login: Login | None) -> str:
    """The same for the same request by the same user, whatever is expected of it."""
    request = step.request
    body = request.body or b""
    if boundary := re.search(r"boundary=(\S+)", request.header("Content-Type") or ""):
        body = body.replace(boundary[1].encode(), b"")
    headers = sorted(
        (name.lower(), value)
        for name, value in request.headers
        if name.lower() != "content-type" and not is_secret(name, value)
    )
    fields = [(f.name, f.value) for f in step.submission.fields] if step.submission else []
    parts = (step.name, headers, body, fields, request.messages, login.name if login else "")
    return store.blind(disk.digest(ascii(parts).encode()))
