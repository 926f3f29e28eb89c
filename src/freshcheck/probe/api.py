"""The probe as one function, with an argument for each flag of `freshcheck probe`."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..client.request import Request
from ..config import Config
from ..errors import StrangerError, UnreachableError
from ..evidence.verdict import Require
from ..invocation import Invocation, Strings, many
from ..proof.searches import Searches
from ..services.server_options import Restart, ServerOptions
from ..verify.concealment import Concealer
from ..verify.result import ProbeResult, result_of_error
from ..verify.run import Run
from ..verify.scenario import Demands, Inspector, Scenario, Step
from ..verify.steps.logins import read_login
from ..verify.steps.parsing import KEYS, read_steps, read_tables, without_defaults
from ..verify.steps.words import WrittenProbe


def probe(
    path: str | None = None,
    *,
    expect: Strings = (),
    changed: Strings = (),
    unchanged: Strings = (),
    mask: Strings = (),
    method: str | None = None,
    headers: Strings = (),
    data: Strings = (),
    form: Strings = (),
    cookies: Strings = (),
    user: str | None = None,
    follow: bool = False,
    insecure: bool = False,
    data_raw: Strings = (),
    data_binary: Strings = (),
    data_urlencode: Strings = (),
    data_json: Strings = (),
    get: bool = False,
    head: bool = False,
    curl: str | None = None,
    submit: str | None = None,
    field: Strings = (),
    send: Strings = (),
    capture: Strings = (),
    wait: float | None = None,
    then: Sequence[Mapping[str, Any]] = (),
    login: str | None = None,
    require: str | None = None,
    canary: Strings = (),
    base: str | None = None,
    repeatable: bool = False,
    reset: bool = False,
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
    inspect: Callable[[Config, Request], Inspector] | None = None,
    meanwhile: Callable[[], object] = lambda: None,
) -> ProbeResult:
    """Restart the project's server, perform the steps, and judge the answers.

    The arguments up to `wait` are the first step. `then` has the later ones, each a mapping with
    the same keys. `login` is `--as`.

    `root` is a folder of the project, by default the current one. Every verdict is returned;
    only bad arguments or settings raise, as `freshcheck.errors.UsageError`. `meanwhile` is called
    once the server has started, before the request.
    """
    first = {key: value for key, value in locals().items() if key.replace("_", "-") in KEYS}
    invocation = Invocation.here(root, url=url, command=command)
    config, user_login = invocation.config, read_login(invocation.config, login)
    tables = [without_defaults(first | {"path": "/" if path == "" else path}), *then]
    steps = read_steps(invocation, tables, user_login.captured if user_login else ())
    if inspect:
        steps = [_inspected(step, inspect, config) for step in steps]
    options = ServerOptions.of(restart, isolated, takeover, keep, timeout, sandbox, empty)
    scenario = Scenario.of(
        config,
        steps,
        repeatable=repeatable,
        reset=reset,
        login=user_login,
        sandbox=options.is_sandboxed(config),
    )
    switches = {"repeatable": repeatable, "reset": reset, "sandbox": sandbox, "empty": empty}
    concealed = Concealer(config).steps(read_tables(tables))
    written = WrittenProbe(concealed, login, [name for name, is_on in switches.items() if is_on])
    scenario = replace(scenario, again=written.words())
    demands = Demands.parse(
        config.root, Require.EDIT, require=require, canary=many(canary), base=base
    )
    with Searches.editing(config.root) as searches:
        searches.forget_probes(WrittenProbe(tables, login).is_written_as)
    try:
        with Run(invocation, options, demands) as run:
            run.start(scenario)
            meanwhile()
            run.play(scenario)
            result = run.conclude(scenario.name, scenario.redactor(invocation))
    except (UnreachableError, StrangerError) as error:
        result = result_of_error(error)
    result = replace(result, request=scenario.name, secrets=result.secrets | scenario.secrets)
    return result.redacted(scenario.redactor(invocation))


def _inspected(step: Step, inspect: Callable[[Config, Request], Inspector], config: Config) -> Step:
    """A form, a socket or a captured link does not say beforehand which operation it is."""
    if step.submission or step.request.opens_websocket or (step.fill and step.request.rooted):
        return step
    return replace(step, inspector=inspect(config, step.request))
