"""Knows a token by its shape, wherever it stands.

A token is a credential in a published format, or a run of characters that reads as random.
Numbers, UUIDs, ULIDs, slugs, names in code and the paths of files are not tokens.
"""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Callable, Iterator

UUID = re.compile(r"(?i)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_ULID = re.compile(r"01[0-9A-HJKMNP-TV-Z]{24}")
_SHORTEST, _LONGEST = 16, 512

# A token may follow an escape such as %2F or \n, whose last character is no part of it.
_START = r"(?:(?<![\w%\\-])|(?<=%[0-9A-Fa-f]{2})|(?<=\\[nrt]))"
_FORMATS = (
    # A key that begins with its issuer's mark
    re.compile(
        _START + r"(?P<value>(?:gh[pousr]_|github_pat_|[sr]k_(?:live|test)_|whsec_|shp(?:at|ss)_)"
        r"[A-Za-z\d]{10}\w*|(?:glpat-|xox[a-z]-|xapp-|AIza|pypi-Ag|sk-(?:ant|proj)-)[\w-]{10,}"
        r"|A[KS]IA[A-Z\d]{16}|SG\.[\w-]{16,}\.[\w-]{16,})"
    ),
    # A JSON web token
    re.compile(_START + r"(?P<value>eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)"),
    re.compile(r"PRIVATE KEY-----(?P<value>[^-]{20,})"),
    # The path of a webhook's URL, which is all that it takes to post there
    re.compile(
        r"https(?:://|%3A%2F%2F)(?:(?:[\w-]+\.)*(?:web)?hooks?\.[\w.-]+(?:/|%2F)"
        r"|[\w.-]+(?:/|%2F)api(?:/|%2F)webhooks(?:/|%2F)(?=\d+(?:/|%2F)[\w-]{12}))"
        r"(?P<value>[\w/%@.~+-]{8,})"
    ),
    # A URL's password, which may hold / or @. In http://host:8000/@ada the digits are a port.
    re.compile(
        r"(?:\b(?:http|ws)s?://[^/\s:@\[]*:(?!\d+[/?#])|(?<!http)(?<!https)(?<!ws)(?<!wss)"
        r"""://[^/\s:\[]*:)(?!\$\{\w+\}@|\[redacted\]@)(?P<value>(?:(?!://)[^\s"'])+)@"""
    ),
)
_WORD = re.compile(r"""[^\s"'`<>(),;]+""")
_RUN = re.compile(_START + rf"[A-Za-z\d_-]{{{_SHORTEST},}}")
_HEX = re.compile(r"(?=.*\d)(?=.*[a-fA-F])(?:[\da-f]+|[\dA-F]+)")
_FILE = re.compile(r"[^?=]*\w\.[a-z][a-z\d]{0,6}(?::\d+)*[:.]?")
_AFTER_A_METHOD = re.compile(r"(?:GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS) $")

# For each letter, the letters that often follow it in words and in names in code.
_FOLLOWERS = {
    "a": "bcdfgiklmnprstuvwxy",
    "b": "aeijlorsuy",
    "c": "acehiklorstuy",
    "d": "adeilorsuy",
    "e": "abcdefgilmnpqrstvwxy",
    "f": "aefilortuy",
    "g": "aeghilnorsu",
    "h": "aeiortu",
    "i": "abcdefglmnoprstvxz",
    "j": "aeosu",
    "k": "aeis",
    "l": "adeilostuy",
    "m": "abeilmopsu",
    "n": "acdefgiknostuvy",
    "o": "abcdfgiklmnoprstuvw",
    "p": "aehiloprstuy",
    "q": "lu",
    "r": "acdegiklmnorstuvy",
    "s": "acehiklopqstuy",
    "t": "acehilmoprstuy",
    "u": "abcdefgilmnprst",
    "v": "aeio",
    "w": "aehinors",
    "x": "ceipt",
    "y": "elmnops",
    "z": "aeio",
}


def is_token(value: str) -> bool:
    """Whether the whole value is one token. Here hexadecimal digits count."""
    if any(_spans_all(format, value) for format in _FORMATS):
        return True
    if len(value) > _LONGEST:
        return False
    if re.fullmatch(r"[A-Za-z\d+/]{32,}={0,2}", value) and not value.startswith("/"):  # Base64
        return _oddness(value) > 0.33 or bool(_HEX.fullmatch(value))
    return bool(_RUN.fullmatch(value)) and _is_random(value, is_value=True)


def tokens_in(text: str, *, is_url: bool = False) -> list[str]:
    """The tokens in running text, or in the path and query of a request."""
    return [text[start:end] for start, end in _spans(text, is_url)]


def without_tokens(text: str, stand_in: Callable[[str], str]) -> str:
    parts, done = [], 0
    for start, end in _spans(text, is_url=False):
        parts += [text[done:start], stand_in(text[start:end])]
        done = end
    return "".join(parts) + text[done:]


def _spans_all(format: re.Pattern[str], value: str) -> bool:
    found = format.match(value)
    return found is not None and found.span("value") == (0, len(value))


def _spans(text: str, is_url: bool) -> list[tuple[int, int]]:
    """Where the tokens are, in order. Those that overlap are joined."""
    found = list(_random_runs(text, is_url))
    for format in _FORMATS:
        found += [match.span("value") for match in format.finditer(text)]
    spans: list[tuple[int, int]] = []
    for start, end in sorted(found):
        if spans and start < spans[-1][1]:
            start, last_end = spans.pop()
            end = max(end, last_end)
        spans.append((start, end))
    return spans


def _random_runs(text: str, is_url: bool) -> Iterator[tuple[int, int]]:
    for word in _WORD.finditer(text):
        start, end = word.span()
        if end - start < _SHORTEST:
            continue
        before = text[max(start - 9, 0) : start]
        in_url = is_url or "://" in word[0] or bool(_AFTER_A_METHOD.search(before))
        is_absolute = word[0].startswith("/")
        for run in _RUN.finditer(text, start, end):
            if not _is_random(run[0][:_LONGEST], is_value=in_url or is_absolute):
                continue
            if in_url or not _names_a_file(word[0], run.end() - start):
                yield run.span()


def _names_a_file(word: str, end_of_run: int) -> bool:
    """Only the disk can tell an absolute path from a URL's."""
    if not word.startswith("/"):
        return bool(_FILE.fullmatch(word))
    if os.path.lexists(word[:end_of_run]):
        return True
    return bool(_FILE.fullmatch(word)) and os.path.isdir("/".join(word.split("/")[:3]))


def _is_random(run: str, *, is_value: bool) -> bool:
    """`is_value` says that it stands in a URL or fills a field, where less evidence is enough.

    In running text, hexadecimal digits are nearly always a commit or a digest.
    """
    run = UUID.sub("-", run)
    if _ULID.fullmatch(run):
        return False
    enough = 0.25 if is_value else 0.33
    for part in re.split(r"[_-]", run):
        if len(part) < _SHORTEST:
            continue
        if _HEX.fullmatch(part):
            return is_value
        if _oddness(part) > enough:
            return True
    # Short parts in one case are a slug or a constant, in whatever language.
    has_both_cases = run not in (run.lower(), run.upper())
    return has_both_cases and len(run) >= _SHORTEST and _oddness(run) > 0.33


def _oddness(run: str) -> float:
    """The share of its neighbouring characters that would not be neighbours in a word."""
    words = [word for word in re.findall(r"[A-Z][a-z]{4,}", run) if not _odd_pairs(word)]
    if len("".join(words)) * 2 > len(run):  # as in PBKDF2PasswordHasher
        return 0
    return _odd_pairs(run) / len(run)


def _odd_pairs(run: str) -> int:
    count = 0
    for index, (first, second) in enumerate(itertools.pairwise(run)):
        if not (first + second).isalnum() or (first + second).isdigit():
            continue
        if first.isdigit() or second.isdigit():
            count += 1
        elif first.islower() and second.isupper():  # not odd where a word begins, in camel case
            count += not re.match(r"[a-z]{3}", run[index + 2 : index + 5])
        elif second.isupper() and run[index + 2 : index + 3].islower():
            count += 1
        else:
            count += second.lower() not in _FOLLOWERS[first.lower()]
    return count
