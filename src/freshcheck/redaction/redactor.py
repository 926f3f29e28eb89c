"""Hides secrets in text and in JSON."""

from __future__ import annotations

import html
import json
import os
import re
from collections.abc import Callable, Collection, Iterable
from typing import Any
from urllib.parse import quote, quote_plus, unquote

from . import search, token_shapes
from .naming import ADDRESS, is_identifier, is_secret
from .search import Pairs

MASK = "[redacted]"

# Anything shorter would blank out ordinary words and numbers.
SHORTEST_SECRET, _SHORTEST_SETTING, _SHORTEST_PIECE = 5, 8, 8
_LOG_SEARCHED = 64 * 1024
_PATH = re.compile(r"(~|\.{1,2})?/[\w./-]*|[a-z_.-]+(/[a-z_.-]*)+")
# How pytest, unittest and others show that they have left a part of a value out.
_CUT = re.compile(r"(\.\.\.|…|\[\d+ chars\])")
_PLAIN_WORD = re.compile(r"[A-Za-z][a-z]{,14}")


class Redactor:
    """Hides registered secrets, tokens, and whatever stands in a secret's place.

    It starts with `secrets`, the secrets among the variables in `environ`, and the values in
    `dotenv`. A value that is only suspected stays readable if it is part of `typed`, the text that
    the user expects to see. So do `usernames`, even where one is a password too.
    """

    def __init__(
        self,
        secrets: Iterable[str] = (),
        *,
        environ: Pairs = (),
        dotenv: Pairs = (),
        typed: str = "",
        usernames: Iterable[str] = (),
    ) -> None:
        self._typed, self._usernames = typed, set(usernames)
        self._spellings: set[str] = set()
        # Spellings that may be a folder's or a module's name too, so are hidden only on their own.
        self._words: set[str] = set()
        self._pattern: re.Pattern[str] | None = None
        settings = list(dotenv)
        self.add(*secrets)
        for name, value in (*environ, *settings):
            self._add_variable(name, value, is_setting=(name, value) in settings)

    def _add_variable(self, name: str, value: str, *, is_setting: bool) -> None:
        if _PATH.fullmatch(value) and not (is_secret(name, value) and value[0].isalnum()):
            return
        if "://" in value:
            self.add(*token_shapes.tokens_in(value), *map(unquote, token_shapes.tokens_in(value)))
        if is_secret(name, value) and not os.path.isabs(value):
            self.add(value)
        elif is_identifier(name, value):
            return
        elif search.RANDOM.fullmatch(value) or (is_setting and len(value) >= _SHORTEST_SETTING):
            if value not in self._spellings:
                self._words.add(value)
            self.suspect(value)

    def add(self, *secrets: str) -> None:
        """Hide these from now on, also where they are escaped for JSON, HTML or a URL."""
        for secret in secrets:
            if len(secret) >= SHORTEST_SECRET and secret not in self._usernames:
                self._spellings |= {secret, json.dumps(secret)[1:-1], html.escape(secret)}
                self._spellings |= {f(secret, "", errors="replace") for f in (quote, quote_plus)}
                self._pattern = None

    def suspect(self, *values: str) -> None:
        """Like `add`, but leave readable an address, and what the user typed."""
        self.add(*(v for v in values if v not in self._typed and not ADDRESS.fullmatch(v)))

    def text(self, text: str, stand_in: Callable[[str], str] = lambda secret: MASK) -> str:
        return self._without_pieces(self._hide(text, stand_in))

    def _without_pieces(self, text: str) -> str:
        """Hide what is left of a secret on either side of a cut, as in `'sk_live_9f...c3YhD'`."""
        parts = _CUT.split(text)
        if len(parts) == 1:
            return text
        secrets = self._spellings - self._words
        for cut in range(1, len(parts), 2):
            left, right = parts[cut - 1], parts[cut + 1]
            if length := _longest_piece(secrets, left, from_the_end=True):
                parts[cut - 1] = left[:-length] + MASK
            if length := _longest_piece(secrets, right, from_the_end=False):
                parts[cut + 1] = MASK + right[length:]
        return "".join(parts)

    def same_length(self, content: bytes) -> bytes:
        """For a log that a server is still appending to.

        Searching by place is slow and every probe does this, so that search covers only the end.
        """

        def stars(secret: str) -> str:
            return "*" * len(os.fsencode(secret))

        text = self.replace(os.fsdecode(content), stars)
        return os.fsencode(text[:-_LOG_SEARCHED] + self._hide(text[-_LOG_SEARCHED:], stars))

    def replace(self, text: str, stand_in: Callable[[str], str] = lambda secret: MASK) -> str:
        """Replace the registered secrets only."""
        if not self._spellings:
            return text
        if self._pattern is None:
            longest_first = sorted(self._spellings, key=len, reverse=True)
            self._pattern = re.compile("|".join(map(self._pattern_for, longest_first)))
        return self._pattern.sub(lambda match: stand_in(match[0]), text)

    def _pattern_for(self, spelling: str) -> str:
        literal = re.escape(spelling)
        if spelling in self._words or _PLAIN_WORD.fullmatch(spelling):
            # The look-behind comes second, since a pattern that begins with a literal is faster.
            return rf"{literal}(?<![\w/.-]{literal})(?![\w/-]|\.\w)"
        return literal

    def data(self, value: Any, name: str = "") -> Any:
        """Redact a JSON value from the server or the user. `name` is its field's or header's."""
        if isinstance(value, dict):
            return {
                self.data(key): self.data(item, search.inner_name(name, str(key), item))
                for key, item in value.items()
            }
        if isinstance(value, (list, tuple)):
            return [self.data(item, name) for item in value]
        if not isinstance(value, str) and type(value) is not int:
            return value
        # The attributes of a cookie are worth reading, and `in_answer` finds its value.
        named = name.lower() != "set-cookie" and is_secret(name, str(value))
        if named and str(value) not in self._typed:
            return MASK
        if str(value) in self._spellings:
            return MASK
        if not isinstance(value, str) or (is_identifier(name, value) and value.isalnum()):
            return value
        return self.text(value)

    def _hide(self, text: str, stand_in: Callable[[str], str]) -> str:
        def hide(match: re.Match[str]) -> str:
            if not search.holds_a_secret(match) or match["value"] in self._typed:
                return match[0]
            start, end = match.span("value")
            return text[match.start() : start] + stand_in(match["value"]) + text[end : match.end()]

        text = token_shapes.without_tokens(self.replace(text, stand_in), stand_in)
        for place in search.PLACES:
            text = place.sub(hide, text)
        return text


def _longest_piece(secrets: Collection[str], text: str, *, from_the_end: bool) -> int:
    """How many characters at one end of the text are part of a secret. 0 if too few to tell."""
    found = 0
    for length in range(_SHORTEST_PIECE, len(text) + 1):
        piece = text[-length:] if from_the_end else text[:length]
        if not any(piece in secret for secret in secrets):
            break
        found = length
    return found
