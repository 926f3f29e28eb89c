"""What a search was told: its logins, its headers, and the flags that its probes need too."""

from __future__ import annotations

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ..client.flags import build_request
from ..data.permissions import Allowed
from ..errors import NoSandboxError, UsageError
from ..evidence.verdict import Require
from ..invocation import Invocation, Strings, many
from ..proof.api import Proof
from ..redaction import Redactor
from ..services.server_options import ServerOptions
from ..verify import hazards
from ..verify.run import Run
from ..verify.scenario import Demands, Login
from ..verify.steps.logins import read_login
from .candidate import Keys

_WITHOUT_A_SANDBOX = (
    "Or, with --no-sandbox, `diff` sends GETs to your real data, for routes that lead to the edit."
)


@dataclass(frozen=True)
class Orders:
    invocation: Invocation
    options: ServerOptions
    base: str | None
    given_logins: tuple[str, ...]  # as given with `--as`
    #: By their names: those given, or else the `login` setting's, and then no login at all.
    logins: Mapping[str, Login | None]
    shared: Keys  # they go with every request
    secrets: frozenset[str]  # in those
    may_write: bool
    flags: tuple[str, ...]  # for each printed probe

    @classmethod
    def of(
        cls,
        invocation: Invocation,
        options: ServerOptions,
        proof: Proof,
        login: Strings | None,
        headers: Strings,
        base: str | None,
        location: Mapping[str, Strings | None],
    ) -> Orders:
        """`location` has the values of `--url` and `--command`."""
        config = invocation.config
        given = () if login is None else tuple(many(login))
        logins = {name: read_login(config, name) for name in (*(given or [config.login or ""]), "")}
        request = build_request(invocation, "/", headers=many(headers))
        # What `sandbox-allow` opens on this machine is real, so a write to it has to be asked for.
        is_real = options.accepts_real_data or Allowed(config).has_local_data
        may_write = options.is_sandboxed(config) or not is_real
        if not may_write and any(hazards.overrides_method(*each) for each in request.headers):
            raise UsageError("That header would make a write of every GET.", next="Add --sandbox.")
        # Work that was committed since `hook start` is still open.
        base = base or next((each.base[:12] for each in proof.unsettled if each.base), None)
        flags = _flags(options, {"--base": base, **location})
        if not options.accepts_real_data:
            options = replace(options, sandbox=True)
        shared = tuple(("headers", header) for header in many(headers))
        secrets = frozenset(request.secrets)
        return cls(invocation, options, base, given, logins, shared, secrets, may_write, flags)

    @property
    def timeout(self) -> float:
        return self.options.timeout

    def words(self, *, longer: bool = False) -> list[str]:
        """The flags for the same search again, or for one with three times its `--timeout`."""
        words = [*(word for name in self.given_logins for word in ("--as", name)), *self.flags]
        if longer:
            words = with_more_time(words, self.timeout)
        return list(map(self.redactor().text, words))

    def run(self) -> Run:
        run = Run(self.invocation, self.options, Demands(Require.NONE, base=self.base))
        run.seen.secrets.update(self.secrets)
        return run

    def redactor(self) -> Redactor:
        return self.invocation.redactor(self.secrets)

    def explained(self, error: NoSandboxError) -> NoSandboxError:
        """With the way to do without a sandbox, and with no secret."""
        text = self.redactor().text
        step = f"{error.next.replace(', or use --no-sandbox', '')} {_WITHOUT_A_SANDBOX}".strip()
        return NoSandboxError(text(str(error)), next=text(step))


def with_more_time(flags: Sequence[str], timeout: float) -> list[str]:
    """The flags with three times that `--timeout`. If they have one, it is their last."""
    rest = flags[:-2] if "--timeout" in flags else flags
    return [*rest, "--timeout", f"{3 * timeout:g}"]


def _flags(options: ServerOptions, values: Mapping[str, Strings | None]) -> tuple[str, ...]:
    flags = []
    for flag, value in values.items():
        if value is not None:
            flags += [flag, value if isinstance(value, str) else shlex.join(value)]
    if options.isolated:
        flags.append("--isolated")
    if options.empty:
        flags.append("--empty")
    elif options.sandbox is not None:
        flags.append("--sandbox" if options.sandbox else "--no-sandbox")
    if options.timeout > ServerOptions.timeout:
        flags += ["--timeout", f"{options.timeout:g}"]
    return tuple(flags)
