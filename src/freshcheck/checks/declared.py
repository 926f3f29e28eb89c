"""The project's declared checks: read, validated and put in order."""

from __future__ import annotations

import contextlib
import difflib
import graphlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from .. import schema
from ..client import variables
from ..client.request import Request
from ..client.response import Response
from ..config import Config
from ..errors import UsageError
from ..evidence.verdict import Require
from ..expect.expectation import parse
from ..invocation import Invocation
from ..schema import Reader
from ..services.commands import Command
from ..verify.scenario import Demands, Scenario
from ..verify.steps import logins, parsing

_DEMAND_KEYS: dict[str, Reader] = {
    "canary": schema.text_or_texts,
    **dict.fromkeys(("require", "base"), schema.text),
}
_SCENARIO_KEYS = dict.fromkeys(("repeatable", "reset"), schema.boolean)
_OWN_KEYS: dict[str, Reader] = {
    "name": schema.text,
    **dict.fromkeys(("login", "as"), schema.text_or_nothing),
    "steps": schema.tables,
    **dict.fromkeys(("run", "ready"), schema.command),
    **dict.fromkeys(("needs", "env"), schema.text_or_texts),
    **dict.fromkeys(("full", "unsafe", "sandbox", "empty"), schema.boolean),
    "timeout": schema.seconds,
}
_KEYS = {**_OWN_KEYS, **parsing.KEYS, **_DEMAND_KEYS, **_SCENARIO_KEYS}


@dataclass(frozen=True)
class Check:
    """A probe has `steps`, a task has `run`, and a service has `ready`, with or without `run`."""

    config: Config = field(repr=False)
    name: str
    steps: Sequence[Mapping[str, Any]] = field(default=(), repr=False)
    login: str | None = None
    run: Command | None = None
    ready: Command | None = None
    needs: Sequence[str] = ()
    full: bool = False
    unsafe: bool = False
    sandbox: bool = False
    empty: bool = False
    timeout: float | None = None
    env: Sequence[str] = ()
    flags: Mapping[str, Any] = field(default_factory=dict, repr=False)

    @property
    def path(self) -> str | None:
        """That of its first step."""
        return str(self.steps[0]["path"]) if self.steps else None

    @property
    def is_one_request(self) -> bool:
        """Whether `request` is all that it sends."""
        if len(self.steps) != 1 or self.login:
            return False
        return not any(self.steps[0].get(key) for key in ("submit", "send", "wait"))

    @property
    def kind(self) -> str:
        if self.path:
            return "probe"
        return "service" if self.ready else "task"

    @property
    def variables(self) -> list[str]:
        """The environment variables that it cannot do without."""
        name = self.config.login if self.login is None else self.login
        login = (self.config.logins or {}).get(name or "", {}) if self.steps else {}
        text = repr((self.steps, login))
        tables = (*self.steps, *parsing.read_tables(login.get("steps", ())))
        captured = {variables.ORIGIN, *parsing.captured_by(tables)}
        used = (name for name in variables.names_in(text) if name not in captured)
        return list(dict.fromkeys([*self.env, *used]))

    @property
    def method(self) -> str:
        """That of its first step."""
        keys = self.steps[0]
        has_body = any(value for key, value in keys.items() if key.startswith(("data", "form")))
        default = "POST" if has_body and not keys.get("get") else "GET"
        return str(keys.get("method", "HEAD" if keys.get("head") else default)).upper()

    def request(self) -> Request:
        """Built only if it is to be sent, so that the other checks' variables need not be set."""
        with _blamed_on(repr(self.name)):
            return parsing.read_steps(self._invocation, self.steps[:1])[0].request

    def scenario(self, default_login: str | None = None, *, sandbox: bool = False) -> Scenario:
        with _blamed_on(repr(self.name)):
            name = default_login if self.login is None else self.login
            login = logins.read_login(self.config, name)
            steps = parsing.read_steps(
                self._invocation, self.steps, login.captured if login else ()
            )
            scenario = Scenario.of(
                self.config, steps, login=login, sandbox=sandbox, **self._flags(_SCENARIO_KEYS)
            )
            return replace(scenario, again=("check", self.name))

    @property
    def _invocation(self) -> Invocation:
        return Invocation.of_settings(self.config)

    def demands(self) -> Demands:
        with _blamed_on(repr(self.name)):
            return Demands.parse(self.config.root, Require.NONE, **self._flags(_DEMAND_KEYS))

    def means(self, response: Response) -> bool:
        """Whether it asks for this very status, even if that is an error."""
        about = [each for each in map(parse, self.steps[0].get("expect", ())) if each.about_status]
        return bool(about) and all(each.check(response).passed for each in about)

    def _flags(self, keys: Collection[str]) -> dict[str, Any]:
        return {key: value for key, value in self.flags.items() if key in keys}


def _blamed_on(name: str) -> contextlib.AbstractContextManager[None]:
    return schema.located(f"In the check {name}: ")


def read_checks(config: Config) -> list[Check]:
    """In the order declared, with each one after those that it needs."""
    checks: dict[str, Check] = {}
    for number, table in enumerate(config.checks, 1):
        with _blamed_on(repr(table["name"]) if "name" in table else f"number {number}"):
            check = _read(config, table)
            if check.name in checks:
                raise UsageError("another check has the same name.", next="Rename one.")
        checks[check.name] = check
    for check in checks.values():
        _require_known(check.needs, checks, f"The check {check.name!r} needs an unknown check")
    try:
        graphlib.TopologicalSorter({name: check.needs for name, check in checks.items()}).prepare()
    except graphlib.CycleError as error:
        cycle = " needs ".join(reversed(error.args[1]))
        raise UsageError(f"The checks form a cycle: {cycle}.", next="Drop one `needs`.") from None
    return with_needs(checks.values(), checks.values())


def with_needs(wanted: Iterable[Check], everything: Iterable[Check]) -> list[Check]:
    by_name = {check.name: check for check in everything}
    ordered: dict[str, Check] = {}

    def visit(check: Check) -> None:
        if check.name not in ordered:
            for name in check.needs:
                visit(by_name[name])
            ordered[check.name] = check

    for check in wanted:
        visit(check)
    return list(ordered.values())


def select(
    checks: list[Check], names: Sequence[str], *, full: bool
) -> tuple[list[Check], dict[str, str]]:
    """The checks to run, and the reason for each one that is held back as unsafe."""
    _require_known(names, {check.name: check for check in checks}, "There is no check named")
    if names:
        wanted = [check for check in checks if check.name in names]
    else:
        wanted = [c for c in checks if (full or not c.full) and c.kind != "service"]
    held: dict[str, str] = {}
    for check in wanted:
        unsafe = [c.name for c in with_needs([check], checks) if c.unsafe and c.name not in names]
        if unsafe and names:
            raise UsageError(
                f"The check {check.name!r} needs {unsafe[0]!r}, which is unsafe to run unattended.",
                next="Name that one too.",
            )
        if unsafe:
            what = "it" if check.unsafe else f"it needs {unsafe[0]}, which"
            held[check.name] = f"{what} is marked unsafe, so it runs only when named"
    return with_needs((check for check in wanted if check.name not in held), checks), held


def _require_known(names: Iterable[str], checks: Mapping[str, Check], problem: str) -> None:
    for name in names:
        if name in checks:
            continue
        near = difflib.get_close_matches(name, checks, 1)
        raise UsageError(
            f"{problem} {name!r}." + (f" Did you mean {near[0]!r}?" if near else ""),
            next="`freshcheck check --list` shows the names.",
        )


def _read(config: Config, table: Mapping[str, Any]) -> Check:
    values = schema.read_table(table, _KEYS)
    if not values.get("name"):
        raise UsageError("it has no `name`.", next='Add one, such as name = "email survives".')
    step = {key: values.pop(key) for key in list(values) if key.replace("_", "-") in parsing.KEYS}
    flags = {key: values.pop(key) for key in list(values) if key not in _OWN_KEYS}
    if "as" in values:
        values["login"] = values.pop("as")
    if step and "steps" in values:
        raise UsageError(
            f"it has `steps`, so `{next(iter(step))}` belongs in one of them.", next="Move it."
        )
    is_probe = bool("path" in step or "curl" in step or values.get("steps"))
    is_task = "run" in values or "ready" in values
    if is_probe == is_task or (is_task and (step or flags or "login" in values)):
        raise UsageError(
            "it must be either a probe or a task.",
            next="Give a probe `path` and `expect`, a task `run`, and a service `ready`.",
        )
    values["steps"] = parsing.read_tables(values.get("steps") or [step]) if is_probe else ()
    for text in (text for keys in values["steps"] for text in keys.get("expect", ())):
        if not variables.names_in(text):
            parse(text)
    return Check(config, **values, flags=flags)
