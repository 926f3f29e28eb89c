import contextlib
import random
import shlex

import pytest

from freshcheck.client import curl
from freshcheck.client.flags import FlagReader
from freshcheck.errors import UsageError

ALPHABET = "ab -'\"\\$`!^%&|;\n\t=@{}é☃😀"


def as_a_browser_quotes(text):
    """`$'...'`, with each UTF-16 unit outside printable ASCII as an escape."""
    raw = text.encode("utf-16-be")
    units = [int.from_bytes(raw[n : n + 2], "big") for n in range(0, len(raw), 2)]
    named = {ord("\\"): "\\\\", ord("'"): "\\'", ord("\n"): "\\n", ord("!"): "\\041"}
    escaped = (
        named.get(u) or (chr(u) if 32 <= u < 127 else f"\\x{u:02x}" if u < 256 else f"\\u{u:04x}")
        for u in units
    )
    return f"$'{''.join(escaped)}'"


def test_what_chrome_copies():
    command = """curl 'http://localhost:8000/cart?x=1' \\
      -H 'Accept-Encoding: gzip, br' -H 'If-None-Match: "a"' -H 'X-Mode: fast' \\
      -H 'Referer: http://localhost:8000/shop?p=2' -b 'a=1; b=2' --data-raw '@{"n": 1}' -k"""
    assert curl.read(command) == {
        "path": "/cart?x=1",
        "headers": ["X-Mode: fast", "Referer: ${FRESHCHECK_ORIGIN}/shop?p=2"],
        "cookies": ["a=1; b=2"],
        "data_raw": ['@{"n": 1}'],
        "insecure": True,
    }


def test_what_is_copied_for_cmd():
    command = 'curl ^"http://localhost/a?b=1^&c=2^" ^\n  -XPUT --data-raw ^"^{^\\^"n^\\^":1^}^"'
    assert curl.read(command) == {"path": "/a?b=1&c=2", "method": "PUT", "data_raw": ['{"n":1}']}


@pytest.mark.parametrize(
    "command",
    ["", "wget x", "curl", "curl a b", "curl a -H", "curl a -o f", "curl a | sh", "curl $(id)"],
)
def test_what_cannot_be_read_is_refused(command):
    with pytest.raises(UsageError, match="cannot be read"):
        curl.read(command)


@pytest.mark.parametrize("quote", [shlex.quote, as_a_browser_quotes])
def test_any_body_survives_its_quoting(quote):
    chance = random.Random(1)
    for _ in range(500):
        body = "".join(chance.choices(ALPHABET, k=chance.randrange(12)))
        read = curl.read(f"curl --data-raw {quote(body)} \\\n 'http://host/a'")
        (sent,) = read.pop("data_raw")
        assert read == {"path": "/a"}
        assert FlagReader(None, {}).fill(sent) == body


@pytest.mark.parametrize(
    ("words", "path"),
    [
        (r"'http://h/?filter\[status\]=\{a\}'", "/?filter[status]={a}"),
        (r"-g 'http://h/?filter\[status\]'", r"/?filter\[status\]"),
        ("'http://h/${HOME}'", "/$${HOME}"),
        (r"'http://h/$\{HOME\}'", "/$${HOME}"),
        (r'"http://h/\${HOME}"', "/$${HOME}"),
        ('"http://h/${HOME}"', "/${HOME}"),
    ],
)
def test_a_url_is_read_as_the_shell_and_curl_read_it(words, path):
    assert curl.read(f"curl {words}") == {"path": path}


def test_any_text_is_read_or_refused_and_no_host_is_kept():
    chance, read = random.Random(2), 0
    pieces = [
        *ALPHABET,
        " -H ",
        " -sL ",
        " -X",
        "$'",
        "\\u12",
        "\\x",
        "\\777",
        "http://",
        "[",
        "//",
    ]
    for _ in range(5000):
        with contextlib.suppress(UsageError):
            tail = "".join(chance.choices(pieces, k=chance.randrange(8)))
            path = curl.read(f"curl http://shop.example{tail}")["path"]
            assert path.startswith("/") and "shop.example" not in path
            read += 1
    assert read > 500
