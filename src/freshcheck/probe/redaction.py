"""Keeps secrets out of everything that is printed or stored."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ..runtime import envfiles

MASK = "[redacted]"

_SECRET_NAME = re.compile(r"SECRET|TOKEN|PASS|CREDENTIAL|AUTH(?!OR)|PRIVATE|DSN|SALT|KEY", re.I)
_TOKEN = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+=-]{12,}")
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s@]+)@")
# Anything shorter would blank out ordinary words and numbers.
_SHORTEST_SECRET, _SHORTEST_SETTING = 5, 8


class Redactor:
    """Hides the given secrets, secret-looking variables, and the values in the root's .env files.

    A plain .env value that is part of `typed`, what the user expects to see, stays readable.
    """

    def __init__(self, root: Path | None, secrets: Iterable[str] = (), typed: str = "") -> None:
        found = set(secrets)
        settings = [*os.environ.items()]
        for path in envfiles.files_in(str(root)) if root else ():
            values = envfiles.values_in(path)
            settings += values.items()
            found |= {v for v in values.values() if len(v) >= _SHORTEST_SETTING and v not in typed}
        for name, value in settings:
            found.update(_URL_PASSWORD.findall(value))
            if (_SECRET_NAME.search(name) and not os.path.isabs(value)) or (
                _TOKEN.fullmatch(value) and value not in typed
            ):
                found.add(value)
        found = {secret for secret in found if len(secret) >= _SHORTEST_SECRET}
        found |= {json.dumps(secret)[1:-1] for secret in found}
        found |= {quote(secret, safe="", errors="replace") for secret in found}
        either = "|".join(map(re.escape, sorted(found, key=len, reverse=True)))
        self._pattern = re.compile(either) if either else None

    def text(self, text: str) -> str:
        return self.replace(text, lambda secret: MASK)

    def same_length(self, content: bytes) -> bytes:
        text = self.replace(os.fsdecode(content), lambda secret: "*" * len(os.fsencode(secret)))
        return os.fsencode(text)

    def replace(self, text: str, stand_in: Callable[[str], str]) -> str:
        return self._pattern.sub(lambda match: stand_in(match[0]), text) if self._pattern else text

    def data(self, value: Any) -> Any:
        """For values that came from the server or the user, and not for freshcheck's own words."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            return {self.data(key): self.data(item) for key, item in value.items()}
        if isinstance(value, (list, tuple)):
            return [self.data(item) for item in value]
        if type(value) is int and self._pattern and self._pattern.fullmatch(str(value)):
            return MASK
        return value
