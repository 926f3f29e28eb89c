"""Rewrites a command's flags so that they can be stored: each secret becomes `${NAME}`."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from .. import redaction
from ..config import Config, load_redactor
from ..redaction import MASK, SHORTEST_SECRET, Redactor, is_secret
from ..system import envfiles
from .steps.parsing import ASSERTIONS

_SCHEME = re.compile(r"(?i)(bearer|basic|token|digest)\s+")
_LITERAL = re.compile(r""""(?:[^"\\]|\\.)*"|'[^']*'|(?<![\w.])\d+""")
_WITH_FIELDS = ("data", "data_raw", "data_binary", "data_json", "form", "send")


class Concealer:
    """`invented` collects the names that stand for a secret which no variable holds."""

    def __init__(self, config: Config) -> None:
        self.invented: dict[str, str] = {}
        self._in_arguments: dict[str, str] = {}
        self._config, self._redactor = config, load_redactor(config)
        self._usernames = {config.login, *(config.logins or ())}
        pairs = (*envfiles.pairs_in(str(config.root)), *config.environ.items())
        self._names = {value: name for name, value in pairs if re.fullmatch(r"\w+", name)}

    def flags(self, flags: Mapping[str, Any]) -> dict[str, Any]:
        rules = {"headers": self._header, "cookies": self._cookies, "user": self._user}
        rules |= dict.fromkeys(_WITH_FIELDS, self._fields)
        rules["path"] = self._path
        rules |= dict.fromkeys(("field", "data_urlencode"), self._one_field)
        words = [*flags.get("cmd", ()), flags.get("command") or ""]
        # The longest first, so that no part of one is left beside another's name.
        for secret in sorted(redaction.in_arguments(words), key=len, reverse=True):
            self._in_arguments[secret] = self._variable(secret, "SECRET")
        rules |= dict.fromkeys(("cmd", "command"), self._argument)
        first = {key: _each(rules.get(key, str), value) for key, value in flags.items()}
        typed = " ".join(text for key in ASSERTIONS for text in flags.get(key, ()))
        redactor = load_redactor(self._config, self.invented.values(), typed)
        last: dict[str, Any] = dict.fromkeys(ASSERTIONS, partial(_assertion, redactor))
        # No variable is filled in here, and a user's name is often in .env too.
        last |= dict.fromkeys(("login", "submit"), str)
        return {key: _each(last.get(key, self._anywhere), value) for key, value in first.items()}

    def steps(self, tables: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
        for table in tables:  # so that a secret from a later step is known in an earlier one
            self.flags(table)
        return [self.flags(table) for table in tables]

    def text(self, text: str) -> str:
        return self._anywhere(self._fields(text))

    def _path(self, text: str) -> str:
        text = self._fields(text)
        for token in redaction.tokens_in(text, is_url=True):
            text = text.replace(token, self._variable(token, "SECRET"))
        return text

    def _argument(self, text: str) -> str:
        for secret, variable in self._in_arguments.items():
            text = _replaced(text, secret, variable)
        return text

    def _header(self, text: str) -> str:
        name, colon, value = text.partition(":")
        if not (colon and is_secret(name, value.strip())):
            return text
        if name.lower() == "cookie":
            return f"{name}: {self._cookies(value.strip())}"
        scheme = _SCHEME.match(value.strip())
        prefix = scheme[0] if scheme else ""
        return f"{name}: {prefix}{self._variable(value.strip().removeprefix(prefix), name)}"

    def _cookies(self, text: str) -> str:
        return re.sub(r"([^=;\s]+)=([^;]+)", lambda m: f"{m[1]}={self._variable(m[2], m[1])}", text)

    def _user(self, text: str) -> str:
        name, colon, password = text.partition(":")
        if not password:
            return self._variable(name, "API_KEY") + colon
        return f"{name}:{self._variable(password, 'PASSWORD')}"

    def _one_field(self, text: str) -> str:
        """`NAME=VALUE`, where the value may hold spaces and `&`."""
        name, _, value = text.partition("=")
        return f"{name}={self._variable(value, name)}" if is_secret(name, value) else text

    def _fields(self, text: str) -> str:
        def conceal(match: re.Match[str]) -> str:
            if not is_secret(match["name"], match["value"]):
                return match[0]
            return match["head"] + self._variable(match["value"], match["name"])

        return redaction.FIELD.sub(conceal, text)

    def _anywhere(self, text: str) -> str:
        def conceal(secret: str) -> str:
            return self._variable(secret, "SECRET")

        for name, secret in self.invented.items():
            if secret not in self._usernames:
                text = _replaced(text, secret, f"${{{name}}}")
        return redaction.without_tokens(self._redactor.replace(text, conceal), conceal)

    def _variable(self, secret: str, hint: str) -> str:
        if re.fullmatch(r"\$\{\w+\}", secret):
            return secret
        # A short value is equal to some variable's by chance.
        if len(secret) < SHORTEST_SECRET or secret not in self._names:
            name = re.sub(r"\W", "_", hint).upper()
            while name in self._config.environ or self.invented.get(name, secret) != secret:
                name += "_"
            self.invented[name] = secret
            return f"${{{name}}}"
        return f"${{{self._names[secret]}}}"


def _replaced(text: str, secret: str, variable: str) -> str:
    """An escaped spelling is left as it is, since the variable would not give it back."""
    return Redactor([secret]).replace(text, lambda found: variable if found == secret else found)


def _assertion(redactor: Redactor, text: str) -> str:
    """Mask the secrets in an expectation, so that a replay refuses it and tests no wrong value."""

    def mask(literal: re.Match[str]) -> str:
        is_clean = redactor.replace(literal[0]) == literal[0] and not redaction.tokens_in(
            literal[0]
        )
        return literal[0] if is_clean else MASK

    text = redaction.without_tokens(_LITERAL.sub(mask, text), lambda token: MASK)
    # A password that is a plain word may well be a field's name too.
    return redactor.replace(text, lambda secret: secret if secret.isalpha() else MASK)


def _each(rule: Any, value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return [_each(rule, item) for item in value]
    return rule(value) if isinstance(value, str) else value
