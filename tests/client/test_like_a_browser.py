"""Forms and event streams, held against what Chromium makes of the same bytes."""

import html
import json
import os
import re
import subprocess
from urllib.parse import parse_qsl

import pytest

from freshcheck.client import streams
from freshcheck.client.forms import Submission
from freshcheck.client.request import Request
from freshcheck.client.response import Response
from tests.programs import require

VALUES = {
    "date": ["2024-02-29", "2023-02-29", "Jan. 5, 2024", "2024-01-05 00:00:00", "None"],
    "datetime-local": ["2024-01-05 10:20:00", "2024-01-05T10:20:30.500", "2024-01-05T10:20+00:00"],
    "time": ["09:05", "9:05", "24:00", "09:05:01.5"],
    "month": ["2024-12", "2024-13"],
    "week": ["2020-W53", "2021-W53"],
    "number": ["1.50", "1,5", "None", " 1", "-.5", "1e3", "+1", "1."],
    "range": ["", "7", "7.5", "500", "-1", "x"],
    "range min=1 max=10 step=4": ["", "10", "3"],
    "range min=0 max=1 step=0.1": ["0.25"],
    "range max=5 step=any": ["", "1.25"],
    "color": ["#AABBCC", "", "nothing"],
    "email": [" a@b.c "],
    "text": [" a\nb "],
    "hidden": [" a "],
}
INPUTS = "".join(
    f'<input type={kind} name="{kind} {value.strip()[:22]!a}" value="{value}">'
    for kind, values in VALUES.items()
    for value in values
)
PAGE = f"""<!doctype html><![if old]>
<form id=values method=post>{INPUTS}</form>
<table><FORM id=rows method=post><tr><td><input name=a value=1/><td>
<textarea name=b><input name=no></textarea></tr></form><tr><td><input name=after></table>
<div><form id=cut method=post></div><select name=c><option>2</select></form>
<script>// <form>
const sent = [...document.forms].map(form => [form.id, [...new FormData(form)]]);
document.title = JSON.stringify(Object.fromEntries(sent));
</script>"""


def test_a_form_sends_what_chromium_would(tmp_path):
    (tmp_path / "page.html").write_text(PAGE)
    flags = ["--headless", "--disable-gpu", "--disable-background-networking", "--no-first-run"]
    flags += ["--disable-component-update", "--disable-sync", "--disable-quic"]
    flags += ["--no-sandbox"] if os.geteuid() == 0 else []
    flags += [f"--user-data-dir={tmp_path}/profile", "--dump-dom"]
    argv = [require("chromium"), *flags, (tmp_path / "page.html").as_uri()]
    shown = subprocess.run(argv, capture_output=True, text=True, check=True).stdout
    theirs = json.loads(html.unescape(re.search("<title>(.*)</title>", shown)[1]))

    page = Response(200, (), PAGE.encode(), url="http://localhost/")
    assert list(theirs) == ["values", "rows", "cut"]
    for form, entries in theirs.items():
        body = Submission(f"#{form}").request(page, Request("/")).body.decode()
        assert parse_qsl(body, keep_blank_values=True) == list(map(tuple, entries))


@pytest.mark.parametrize("size", [1, 2, 100])
def test_an_event_stream_with_a_bom_and_empty_data(size):
    sent = "\ufeffdata: é\r\n\r\nid: 1\n\ndata\n\n: no\rdata:\rdata: b\r\rdata: cut".encode()
    chunks = [sent[start : start + size] for start in range(0, len(sent), size)]
    assert list(streams._events(chunks)) == ["é", "", "\nb"]
