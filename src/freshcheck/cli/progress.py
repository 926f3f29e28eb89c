"""How far a long command has got."""

from __future__ import annotations

import sys
import time

from . import terminal

_QUIET_SECONDS = 10


class ProgressLine:
    """On stderr, once a run has gone on for a while: in place on a terminal, else as lines."""

    def __init__(self, counted: str) -> None:
        self._counted = counted
        self._in_place = sys.stderr.isatty()
        self._due: float | None = None
        self._width = 0
        self._began, self._last_line = time.monotonic(), ""

    def show(self, done: int, total: int, current: str) -> None:
        now = time.monotonic()
        if self._due is None:
            self._due = now + (0.5 if self._in_place else 2)
        if now < self._due:
            return
        self._due = now + (0.1 if self._in_place else 5)
        text = f"{done} of {total} {self._counted}"
        if self._in_place:
            self._rewrite(terminal.plain(f"{text}; {current}")[:79])
        else:
            self._add_line(text)

    def say(self, doing: str) -> None:
        """For a step that cannot be counted. A terminal shows it at once."""
        if self._in_place:
            self._rewrite(terminal.plain(doing)[:79])
        elif time.monotonic() - self._began > _QUIET_SECONDS:
            self._add_line(terminal.plain(doing))

    def _add_line(self, text: str) -> None:
        if text != self._last_line:
            terminal.say(text)
        self._last_line = text

    def clear(self) -> None:
        if self._width:
            self._rewrite("")

    def _rewrite(self, text: str) -> None:
        sys.stderr.write(f"{text:<{self._width}}\r")
        sys.stderr.flush()
        self._width = len(text)
