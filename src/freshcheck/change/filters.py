"""What a committed file would look like on disk, when git filters it on its way in or out.

A checkout does not always say. A clean filter may have no smudge to undo it, and `$Id$` expands to
another id for each version. So the lines that git sees as unchanged are taken from the disk.
"""

from __future__ import annotations

import difflib

from .git import Blob, Repository


def as_on_disk(repository: Repository, path: str, blob: Blob, now: bytes | None) -> bytes:
    """The blob as it would be on disk. `now` is what the working tree has at `path`."""
    smudged = repository.checked_out(path, blob)
    if now is None or now == smudged or b"\0" in now:
        return smudged
    stored, cleaned = repository.contents([blob])[blob], repository.cleaned(path, now)
    if cleaned == stored:
        return now
    old, new, disk, checkout = (
        content.splitlines(keepends=True) for content in (stored, cleaned, now, smudged)
    )
    if set(old).isdisjoint(checkout) or set(new).isdisjoint(disk):  # a pointer, or a cipher
        return smudged
    old_lines, new_lines = _counterparts(old, checkout), _counterparts(new, disk)
    for i, j, size in difflib.SequenceMatcher(None, old, new, False).get_matching_blocks():
        old_lines[i : i + size] = new_lines[j : j + size]
    return b"".join(old_lines)


def _counterparts(stored: list[bytes], written: list[bytes]) -> list[bytes]:
    """For each stored line, the lines that stand for it on disk."""
    found = [b""] * len(stored)
    matcher = difflib.SequenceMatcher(None, stored, written, False)
    for _, start, end, first, last in matcher.get_opcodes():
        for step, line in enumerate(written[first:last]):
            found[max(0, min(start + step, end - 1))] += line
    return found
