"""Text from a project or a server, made safe for Markdown."""

from __future__ import annotations

import re
from collections.abc import Sequence


def escaped(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|#&!~@])", r"\\\1", " ".join(text.split()))


def code(text: str) -> str:
    text = " ".join(text.split()).replace("|", "\\|")
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    padding = " " if len(fence) > 1 else ""
    return f"{fence}{padding}{text}{padding}{fence}"


def fenced(lines: Sequence[str], language: str) -> list[str]:
    """A block of code, whose fence is longer than any run of backticks in its lines."""
    longest = max((len(run) for line in lines for run in re.findall("`+", line)), default=0)
    fence = "`" * max(longest + 1, 3)
    return [fence + language, *lines, fence]
