"""The `logins` setting, and the Django login that needs none."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any
from unicodedata import normalize

from ... import schema
from ...client import variables
from ...client.flags import build_request
from ...client.request import Request
from ...config import Config
from ...errors import UnreachableError, UsageError, did_you_mean
from ...invocation import Invocation
from ...protocol import Plan
from ...services.ownership import Server
from ...services.state.hello import ask
from ..scenario import Login
from . import parsing

_KEYS = {"steps": schema.tables, "headers": schema.text_or_texts}
_FIELD_FROM_A_VARIABLE = re.compile(r"[\w.\[\]-]+=\$\{\w+\}")


@dataclass(frozen=True)
class DjangoSession:
    """The names that the project gives its cookies and its header, and the values for them."""

    cookie: str
    key: str = field(repr=False)
    csrf_header: str
    csrf_cookie: str  # none if the token is kept in the session
    csrf_token: str = field(repr=False)


def read_login(config: Config, name: str | None) -> Login | None:
    """The login of this name, by default the `login` setting's. An empty name means none."""
    name = config.login if name is None else name
    if not name:
        return None
    # An accent may be saved as one character and typed as two, as macOS does.
    declared = {normalize("NFC", key): table for key, table in (config.logins or {}).items()}
    table = declared.get(normalize("NFC", name))
    if table is None:
        return Login(name)
    with schema.located(f"In the login {name!r}: "):
        keys = schema.read_table(table, _KEYS)
        if not any(keys.values()):
            raise UsageError("it is empty.", next="Give it `steps`, `headers` or both.")
        tables = [_with_encoded_fields(each) for each in parsing.read_tables(keys.get("steps", ()))]
        invocation = Invocation.of_settings(config)
        steps = parsing.read_steps(invocation, tables)
        captured = parsing.captured_by(tables)

        def credentials(values: Mapping[str, Any]) -> Request:
            return build_request(invocation, "/", headers=keys.get("headers", ()), captured=values)

        credentials(dict.fromkeys((*captured, variables.ORIGIN), "x"))
    return Login(name, tuple(steps), credentials, tuple(captured))


def _with_encoded_fields(keys: dict[str, Any]) -> dict[str, Any]:
    """`password=${PASSWORD}` has to work for a password with `&` or `+` in it too."""
    fields = list(filter(_FIELD_FROM_A_VARIABLE.fullmatch, keys.get("data", ())))
    rest = [text for text in keys.get("data", ()) if text not in fields]
    return keys | {"data": rest, "data_urlencode": [*keys.get("data_urlencode", ()), *fields]}


def open_session(config: Config, server: Server, user: str, timeout: float) -> DjangoSession:
    """Have a Django server log the user in."""
    answer = ask(server.url, config.root, Plan(hello=True, log_in=user), timeout)
    if answer is None:
        raise UnreachableError(f"{server.url} did not answer the request to log {user!r} in.")
    report = answer.report
    if report and report.session:
        return DjangoSession(*report.session)
    reason = (report and report.login_error) or "the server is not attached to this freshcheck"
    declared = config.logins or {}
    advice = (
        "On Django, name an active user. Elsewhere run `freshcheck init`, which looks for the "
        "app's login, or declare [logins.NAME] in the settings."
    )
    if declared:
        advice = f"The declared logins are {', '.join(declared)}. Name one, or a Django user."
    raise UsageError(
        f"Cannot log in as {user!r}: there is no such table in `logins`, and {reason}."
        + did_you_mean(user, declared),
        next=advice,
    )


def end_sessions(config: Config, server: Server, keys: Collection[str], timeout: float) -> None:
    ask(server.url, config.root, Plan(hello=True, log_out=tuple(keys)), timeout)
