"""The contract check as one function, with an argument for each flag of `freshcheck contract`."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..checks.declared import Check, read_checks
from ..client.flags import build_request
from ..client.request import Request
from ..config import Config
from ..errors import UsageError
from ..evidence.verdict import Require
from ..invocation import Invocation, Strings, many
from ..probe import probe
from ..services.server_options import Restart, ServerOptions
from ..verify import junit as junit_xml
from ..verify.result import ProbeResult
from ..verify.run import Run
from ..verify.scenario import Demands, Inspector
from ..verify.steps.logins import read_login
from .openapi.grammar import METHODS, SAFE_METHODS
from .result import ContractResult

_EXTRA = ("jsonschema", "referencing", "yaml", "regress", "hypothesis")
_SUITE = "freshcheck contract"


def check_contract(
    *,
    openapi: str | None = None,
    published: str | None = None,
    drift: bool = True,
    prefix: str | None = None,
    remote_refs: bool = False,
    methods: Strings = (),
    exclude: Strings = (),
    headers: Strings = (),
    login: str | None = None,
    insecure: bool = False,
    require: str | None = None,
    canary: Strings = (),
    base: str | None = None,
    allow_breaking: bool = False,
    junit: str | os.PathLike[str] | None = None,
    restart: str = Restart.ALWAYS,
    isolated: bool = False,
    sandbox: bool | None = None,
    empty: bool = False,
    takeover: bool = False,
    keep: bool = False,
    timeout: float = ServerOptions.timeout,
    url: str | None = None,
    command: Strings | None = None,
    root: str | os.PathLike[str] | None = None,
    progress: Callable[[int, int, str], None] = lambda done, total, operation: None,
) -> ContractResult:
    """Restart the project's server, and hold its answers to the OpenAPI description.

    `root` is a folder of the project, by default the current one. Every verdict is returned;
    only bad arguments, settings or descriptions raise, as `freshcheck.errors.UsageError`.
    """
    folder = Path(root or ".")
    if junit:
        junit_xml.begin(folder / junit, _SUITE)
    with _extra():
        from . import runner, sources
    invocation = Invocation.here(root, url=url, command=command, openapi=_located(openapi, folder))
    config = _with_home(invocation.config)
    shared = _shared(invocation, many(headers), insecure)
    saved = [check for check in read_checks(config) if check.steps]
    options = ServerOptions.of(restart, isolated, takeover, keep, timeout, sandbox, empty)
    if options.is_sandboxed(config):
        methods = methods or "all"
    contract = runner.ContractOptions(
        sources.DescriptionFinder.of(
            config, published=published, prefix=prefix, remote_refs=remote_refs, insecure=insecure
        ),
        shared,
        saved,
        frozenset((*SAFE_METHODS, *_methods(many(methods)))),
        many(exclude),
        drift,
        allow_breaking,
        progress,
        read_login(config, login),
    )
    demands = Demands.parse(
        config.root, Require.NONE, require=require, canary=many(canary), base=base
    )
    redactor = invocation.redactor((*shared.secrets, *_secrets(saved)))
    try:
        result = runner.run_contract(contract, Run(invocation, options, demands)).redacted(redactor)
    except UsageError as error:
        raise UsageError(redactor.text(str(error)), next=redactor.text(error.next)) from None
    if junit:
        junit_xml.write(folder / junit, _SUITE, result.cases())
    return result


def probe_contract(
    path: str | None = None, *, openapi: str | None = None, **flags: Any
) -> ProbeResult:
    """`freshcheck.probe.probe`, with the answer held to the OpenAPI description as well."""
    with _extra():
        from . import inspector

    def inspect(config: Config, request: Request) -> Inspector:
        named = _located(openapi, Path(flags.get("root") or ".")) or config.openapi
        timeout = flags.get("timeout", ServerOptions.timeout)
        return inspector.inspector(_with_home(replace(config, openapi=named)), request, timeout)

    return probe(path, inspect=inspect, **flags)


@contextlib.contextmanager
def _extra() -> Iterator[None]:
    """Wraps the imports that need the optional extra, to say how to install it."""
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name not in _EXTRA:
            raise
        raise UsageError(
            f"Contract checks need the `contract` extra, and {error.name} is not installed.",
            next="Install it with: pip install 'freshcheck[contract]'",
        ) from None


def _located(name: str | None, folder: Path) -> str | None:
    """The absolute path of `--openapi`, if it names a file in the caller's folder."""
    if name and os.path.isfile(folder / name):
        return str((folder / name).absolute())
    return name


def _with_home(config: Config) -> Config:
    """The settings with a leading `~` in `openapi` expanded."""
    if not config.openapi or not os.path.isfile(os.path.expanduser(config.openapi)):
        return config
    return replace(config, openapi=os.path.expanduser(config.openapi))


def _shared(invocation: Invocation, headers: Sequence[str], insecure: bool) -> Request:
    """The headers of the flags, and those of the setting that no flag replaces."""
    config = invocation.config
    own = build_request(invocation, "/", headers=headers, insecure=insecure)
    named = {*(name.lower() for name, _ in own.headers), *own.omitted}
    kept = [h for h in config.contract_headers if h.partition(":")[0].lower() not in named]
    try:
        setting = build_request(Invocation.of_settings(config), "/", headers=kept)
    except UsageError as error:
        raise UsageError(f"In `contract-headers`: {error}", next=error.next) from None
    return replace(
        own,
        headers=(*own.headers, *(h for h in setting.headers if h[0].lower() not in named)),
        omitted=(*own.omitted, *setting.omitted),
        secrets=(*own.secrets, *setting.secrets),
    )


def _methods(given: Sequence[str]) -> Iterator[str]:
    for name in (part.strip().lower() for text in given for part in text.split(",")):
        if name not in (*METHODS, "all"):
            raise UsageError(
                f"--method {name!r} is not a method of OpenAPI.",
                next="For example: --method POST, or --method all",
            )
        yield name.upper()


def _secrets(saved: Sequence[Check]) -> Iterator[str]:
    for check in saved:
        # A check whose request cannot be built is never sent, so it can leak nothing.
        with contextlib.suppress(UsageError):
            yield from check.request().secrets
