"""Every error that freshcheck raises on purpose."""

from __future__ import annotations

from collections.abc import Iterable


class FreshcheckError(Exception):
    """The message says what happened and where; `next` says what to do about it."""

    def __init__(self, message: str, *, next: str = "") -> None:
        super().__init__(message)
        self.next = next


class UsageError(FreshcheckError):
    """A flag, an argument or a setting is wrong."""


class NoSandboxError(UsageError):
    """No sandbox can be made for this project, or one has refused what the app needs to boot."""


class UnreachableError(FreshcheckError):
    """The server did not build, start or answer. `log` is the end of its output."""

    def __init__(self, message: str, *, next: str = "", log: str = "") -> None:
        super().__init__(message, next=next)
        self.log = log


class StrangerError(FreshcheckError):
    """Something other than this checkout's server holds the port or gave the answer."""


def did_you_mean(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str:
    """A sentence to append that names the nearest choice, if one is near."""
    import difflib

    near = difflib.get_close_matches(word, choices, 1, cutoff)
    return f" Did you mean `{near[0]}`?" if near else ""
