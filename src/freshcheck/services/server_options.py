"""How a command may treat the server."""

from __future__ import annotations

import enum
from dataclasses import dataclass

from ..config import Config
from ..errors import UsageError


class Restart(str, enum.Enum):
    ALWAYS = "always"
    IF_STALE = "if-stale"
    NEVER = "never"


@dataclass(frozen=True)
class ServerOptions:
    """Each field is the flag of the same name."""

    restart: Restart = Restart.ALWAYS
    isolated: bool = False
    takeover: bool = False
    keep: bool = False
    timeout: float = 30.0
    sandbox: bool | None = None  # None leaves it to the setting
    empty: bool = False
    watch: bool = False

    @classmethod
    def of(
        cls,
        restart: str,
        isolated: bool,
        takeover: bool,
        keep: bool,
        timeout: float,
        sandbox: bool | None = None,
        empty: bool = False,
    ) -> ServerOptions:
        try:
            return cls(Restart(restart), isolated, takeover, keep, timeout, sandbox, empty)
        except ValueError:
            raise UsageError(f"restart is always, if-stale or never, not {restart!r}.") from None

    def is_sandboxed(self, config: Config) -> bool:
        return self.empty or (config.sandbox if self.sandbox is None else self.sandbox)

    @property
    def accepts_real_data(self) -> bool:
        """Whether the user typed `--no-sandbox`."""
        return self.sandbox is False

    def __post_init__(self) -> None:
        if self.empty and self.sandbox is False:
            raise UsageError("--empty builds a sandbox, and --no-sandbox forbids that.")
        if self.isolated and self.restart is Restart.NEVER:
            raise UsageError("--isolated starts a server, and --restart never forbids that.")
        if not self.timeout > 0:
            raise UsageError("--timeout must be more than 0 seconds.")
