"""`Effects`: what the processes recorded for one piece of work, added up by table and by kind."""

from __future__ import annotations

import re
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from ..protocol import Mail, Recorded, Report
from .statements import shape_of, writes_of

VERBS = ("inserted", "updated", "deleted")

_MOST_ROWS = 20  # whose values are kept, for each table and verb


@dataclass(frozen=True)
class Effects:
    """Those of one step, job or command. The jobs that it enqueued have theirs in `in_jobs`."""

    parts: tuple[Recorded, ...]  # one for each hop of a redirect, or each process of a command
    jobs: tuple[str, ...] = ()
    in_jobs: Effects | None = None
    address: str = field(default="", compare=False)  # the server's host and port
    at: float = field(default_factory=time.time, compare=False)

    @classmethod
    def of(
        cls,
        reports: Iterable[Report | None],
        of_jobs: Iterable[Report | None] = (),
        *,
        address: str = "",
    ) -> Effects | None:
        """None if there is no report, or if a process recorded nothing."""
        parts: list[Recorded] = []
        jobs: list[str] = []
        for report in reports:
            if report is None or report.effects is None:
                return None
            parts.append(report.effects)
            jobs += (job.name for job in report.jobs)
        if not parts:
            return None
        taken = [report for report in of_jobs if report]
        in_jobs = cls.of(taken, address=address) if taken else None
        return cls(tuple(parts), tuple(jobs), in_jobs, address)

    @property
    def queries(self) -> int:
        return sum(part.queries for part in self.parts)

    @property
    def mail(self) -> list[Mail]:
        return [each for part in self.parts for each in part.mail]

    def listed(self, key: str) -> list[str]:
        """The `jobs`, `calls`, `files`, `deleted_files` or `errors`."""
        if key == "jobs":
            return list(self.jobs)
        items = [each for part in self.parts for each in getattr(part, key)]
        return list(dict.fromkeys(items)) if key.endswith("files") else items

    @cached_property
    def unwatched(self) -> Mapping[str, str]:
        """Why, for each key of the JSON that may lack something."""
        reasons = {key: why for part in self.parts for key, why in part.unwatched}
        for key, follower in (("writes", "rows"), ("files", "deleted_files")):
            if key in reasons:
                reasons[follower] = reasons[key]
        return reasons

    @property
    def has_written(self) -> bool:
        """Whether it, or a job of its own, committed a change to a row or changed a file."""
        for part in self.parts:
            if part.files or part.deleted_files:
                return True
            if any(each.rows or each.uncounted for each in part.writes):
                return True
        return self.in_jobs is not None and self.in_jobs.has_written

    @property
    def only_reads(self) -> bool:
        return not (self.has_written or self.mail or self.jobs or self.listed("calls"))

    @cached_property
    def writes(self) -> Mapping[str, Mapping[str, int]]:
        """The number of rows, by table and verb.

        Where the driver gave no number, a statement counts as the rows that it lists, or as one.
        """
        tables: dict[str, dict[str, int]] = {}
        for written in (each for part in self.parts for each in part.writes):
            writes = writes_of(written.text, written.dialect)
            for write in writes:
                listed = max(len(write.rows), 1)
                count = written.rows + written.uncounted * listed if len(writes) == 1 else listed
                if count:
                    tables.setdefault(write.table, dict.fromkeys(VERBS, 0))[write.verb] += count
        return tables

    @cached_property
    def rows(self) -> Mapping[str, Mapping[str, list[dict[str, Any]]]]:
        """The values that were written, by table and verb. Only a sandbox records them."""
        tables: dict[str, dict[str, list[dict[str, Any]]]] = {}
        for written in (each for part in self.parts for each in part.writes):
            for parameters in written.samples:
                for write in writes_of(written.text, written.dialect):
                    rows = tables.setdefault(write.table, {}).setdefault(write.verb, [])
                    if room := _MOST_ROWS - len(rows):
                        rows += replace(write, rows=write.rows[:room]).values(parameters)
        return tables

    @cached_property
    def shapes(self) -> Counter[str]:
        """How often each statement was sent, whatever its values."""
        counts: Counter[str] = Counter()
        for statement in (each for part in self.parts for each in part.statements):
            counts[shape_of(statement.text, statement.dialect)] += statement.times
        return counts

    def names(self, table: str) -> bool:
        """Whether one of its statements has that table in it."""
        word = re.compile(rf"\b{re.escape(table.rpartition('.')[2])}\b")
        return any(word.search(each.text) for part in self.parts for each in part.statements)

    def to_json(self) -> dict[str, Any]:
        """The subject `effects`. Its secrets are not redacted."""
        shape: dict[str, Any] = {
            "queries": None if "queries" in self.unwatched else self.queries,
            "writes": self.writes,
            "mail": [{"to": list(each.to), "subject": each.subject} for each in self.mail],
            **{key: self.listed(key) for key in ("jobs", "calls", "files", "errors")},
        }
        optional = {
            "deleted_files": self.listed("deleted_files"),
            "rows": self.rows,
            "in_jobs": self.in_jobs.to_json() if self.in_jobs else None,
            "unwatched": self.unwatched,
        }
        return shape | {key: value for key, value in optional.items() if value}
