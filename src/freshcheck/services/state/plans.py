"""The command's side of the mailbox: leave a plan, collect the report."""

from __future__ import annotations

import contextlib
import os
import time
from pathlib import Path

from ...protocol import PROBE_HEADER, Mark, OtherVersionError, Plan, Report, Tested
from ...system import disk, mailbox, store


class PostedPlan:
    """A plan that waits for one request. Close it to take it back."""

    def __init__(self, root: Path, plan: Plan) -> None:
        self.token, self._marks = mailbox.new_token(), plan.marks
        self.header = (PROBE_HEADER, self.token)
        self.met_another_version = False  # a report came that this version cannot read
        self._stems = [Path(box, self.token) for box in mailbox.boxes(str(root), create=True)]
        text = plan.dumps().encode()
        for stem in self._stems:
            with contextlib.suppress(OSError):
                store.write(f"{stem}{mailbox.PLAN}", text)

    def report(self, *, wait: float, finish: float = 0) -> Report | None:
        """Wait `wait` seconds for any report, and up to `finish` for the app to be done."""
        began = time.monotonic()
        while True:
            report = self.part(self.token)
            if self.met_another_version or (report and report.done):
                return report
            waited = time.monotonic() - began
            if waited >= (finish if report else wait):
                return report
            # It is nearly always there within a millisecond.
            time.sleep(min(0.005, 0.0002 + waited / 4))

    def fired(self, report: Report | Tested) -> frozenset[Mark]:
        return frozenset(self._marks[position] for position in report.fired)

    def parts(self) -> dict[str, Report]:
        """The reports of the jobs and processes that worked under this plan, by their tickets."""
        found = {file.stem: self.part(file.stem) for file in self._files(mailbox.REPORT)}
        return {ticket: report for ticket, report in found.items() if report}

    def _files(self, *endings: str) -> list[Path]:
        """The files under this plan's tickets that have one of the endings."""
        found = []
        for box in (stem.parent for stem in self._stems):
            for name in sorted(disk.names_in(str(box))):
                if name.startswith(f"{self.token}-") and name.endswith(endings):
                    found.append(box / name)
        return found

    def part(self, ticket: str) -> Report | None:
        for stem in self._stems:
            try:
                return Report.loads(stem.with_name(ticket + mailbox.REPORT).read_text())
            except OtherVersionError:
                self.met_another_version = True
            except (OSError, ValueError, KeyError, TypeError):
                continue
        return None

    def close(self) -> None:
        for stem in self._stems:
            for ending in (mailbox.PLAN, mailbox.REPORT):
                with contextlib.suppress(OSError):
                    os.unlink(f"{stem}{ending}")
        for file in self._files(mailbox.REPORT, mailbox.TICKET):
            with contextlib.suppress(OSError):
                file.unlink()
