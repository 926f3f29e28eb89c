"""Printing. Text from a server or a file name stays text: it cannot drive the terminal."""

from __future__ import annotations

import contextlib
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from . import checkout

_COLOURS = {"verified": 32, "fresh": 32, "failed": 31, "stale": 31, "unreachable": 31, "error": 31}
_COLOURS |= {"unproven": 33, "unknown": 33, "bold": 1, "dim": 2}
_STYLING = re.compile(r"\x1b\[[0-9;]*m")
_UNSAFE = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: object) -> str:
    """One line, with anything that is not a visible character spelled out."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], str(text))


def block(text: str, indent: str = "") -> list[str]:
    """Several lines of another program's output, without its colours."""
    return [indent + plain(line) for line in _STYLING.sub("", text).splitlines()]


def styled(text: str, style: str | None = None) -> str:
    """`style` is a verdict, a state, "bold" or "dim"; by default, the text itself."""
    unwanted = (
        os.environ.get("NO_COLOR") or os.environ.get("CI") or os.environ.get("TERM") == "dumb"
    )
    if unwanted or not sys.stdout.isatty() or (style or text) not in _COLOURS:
        return text
    return f"\x1b[{_COLOURS[style or text]}m{text}\x1b[0m"


def value(data: Any, width: int = 80) -> str:
    text = plain(json.dumps(data, ensure_ascii=False))
    return text if len(text) <= width else text[: width - 1] + "…"


def evidence_lines(sections: Iterable[Sequence[str]], advice: str) -> Iterator[str]:
    """What follows the verdict: each section that has lines, and then the next thing to do."""
    for section in filter(None, sections):
        yield ""
        yield from (f"  {line}" for line in section)
    yield ""
    yield f"next: {plain(advice)}"


def print_lines(lines: Iterable[str], *, error: bool = False) -> None:
    stream = sys.stderr if error else sys.stdout
    text = "".join(line + "\n" for line in lines)
    encoding = stream.encoding or "ascii"
    stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
    stream.flush()


def print_json(data: Mapping[str, Any]) -> None:
    print_lines([json.dumps({"schema": 1, "root": checkout.root(), **data})])


def print_error(message: str, advice: str = "") -> None:
    first, *rest = block(message) or [""]
    if advice:
        rest.append(f"next: {plain(advice)}")
    print_lines([f"error: {first}", *rest], error=True)


@contextlib.contextmanager
def stdout_to_stderr(wanted: bool) -> Iterator[None]:
    """Keep a child's output off stdout, which `--json` has for its one object."""
    if not wanted:
        yield
        return
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        os.dup2(saved, 1)
        os.close(saved)


def say(message: str) -> None:
    """A remark beside another program's output."""
    first, *rest = block(message) or [""]
    print_lines([f"freshcheck: {first}", *rest], error=True)
