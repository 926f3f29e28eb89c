"""How large a database a sandbox copies."""

from __future__ import annotations

from ..errors import NoSandboxError


def require_small(name: str, size: int, limit: int) -> None:
    """`size` is in bytes, and `limit` in megabytes."""
    if size > limit * 1_000_000:
        raise NoSandboxError(
            f"The database {name} has {size / 1_000_000:.0f} MB, and a sandbox copies up to "
            f"{limit} MB.",
            next="Raise `sandbox-max-mb`, or use --empty.",
        )
