"""Edits to templates, compared and then rendered by the real engines, in a process of their own."""

import json
import subprocess
import sys

import pytest

from freshcheck.change.templates.compare import compare_templates
from freshcheck.change.templates.parser import Template

RENDER = """
import json, os, sys, traceback
from freshcheck.change.templates.compare import compare_templates
from freshcheck.change.templates.parser import Template
from freshcheck.protocol import Plan
from freshcheck.runtime import process
from freshcheck.runtime.canary import arming, tracing
from freshcheck.system import disk

engine, cases = json.load(sys.stdin)
if engine == "django":
    import django
    from django.conf import settings
    from django.template import Context, Engine

    settings.configure()
    django.setup()
    env = Engine(dirs=["."], libraries={"i18n": "django.templatetags.i18n"})
    render = lambda name, data: env.get_template(name).render(Context(data))
else:
    from jinja2 import FileSystemLoader
    from jinja2.sandbox import SandboxedEnvironment

    env = SandboxedEnvironment(loader=FileSystemLoader("."), autoescape=True)
    render = lambda name, data: env.get_template(name).render(data)

own, results = process.begin(), []
for index, (old, new, data) in enumerate(cases):
    name = f"{index}.html"
    with open(name, "w", newline="", encoding="utf-8") as file:
        file.write(new)
    versions = (Template(t, is_django=engine == "django") for t in (old, new))
    found = compare_templates(name, *versions)
    marks = (found.entry, *(c.mark for c in found.canaries))
    plain, trace = render(name, data), tracing.Trace()
    plan = Plan(marks=marks, sources={name: disk.digest(new.encode())})
    with arming.armed(plan, own.ledger, own.imports) as armed:
        assert tracing.run_in(trace, render, name, data) == plain, new
        fired, unwatched = {marks[armed.positions[n]] for n in trace.fired}, armed.unwatched()
    assert found.entry in fired, new
    after = tracing.Trace()
    assert tracing.run_in(after, render, name, data) == plain and not after.fired
    counts = any(c.mark in fired and not c.guards for c in found.canaries)
    results.append("ran" if counts else "unwatched" if unwatched else "silent")
print(json.dumps(results))
"""

IF = "<p>{% if a %}A{% elif b %}B{% else %}C{% endif %}</p>"
LOOP = "{% for x in a %}<i>{{ x }}</i>{% EMPTY %}none{% endfor %}"
A, B, NONE = {"a": "1"}, {"b": "1"}, {"a": ""}


def edit(text, old, new, **outcomes):
    """The two versions, and for each outcome the data that gives it."""
    assert old in text
    return [(text, text.replace(old, new), data, name) for name, data in outcomes.items()]


BOTH = [
    *edit(IF, "B", "b", ran=B, silent=A),
    *edit(IF, "elif b", "elif not c", ran=B, silent=A),
    *edit(IF, "if a %}A", "if c %}D", ran={"c": 1}, silent=B),
    *edit(IF, "if a", "if a and c", ran=A, silent=B),
    *edit(IF, "elif b", "elif b or c", ran=NONE, silent=B),
    *edit(IF, "A", "", ran=A, silent=B),
    *edit(IF, "{% else %}C", "", ran=NONE, silent=B),
    *edit(IF, "{% elif b %}B", "", unwatched=A),
    *edit(IF, "{% else %}", "{% elif c %}D{% else %}", ran={"c": 1}, silent=NONE),
    *edit(IF, "</p>", "", ran=A),
    *edit("<p>one two</p>", "one ", "one {% if a %}new{% endif %}", ran=A, silent=NONE),
    *edit("<p>x</p>", "x", "{% if a %}x{% endif %}", ran=NONE),
    *edit("<p>{% if a %}x{% endif %}</p>", "{% if a %}x{% endif %}", "", unwatched=NONE),
    *edit("é\r\n{% if a %}é x{% endif %}\r\n", "x", "y", ran=A, silent=NONE),
    *edit("{% if a %}{{ x }}{% else %}{{ y }}{% endif %}", "y", "x", ran=NONE, silent=A),
    *edit("<p>\n{% if a %}x{% endif %}</p>", "\n{% if a %}x", "{# c #} {%if a%}y", silent=NONE),
    *edit(LOOP, "in a %}<i>", "in b %}<b>", ran=B, silent=A),
    *edit(LOOP, "{% EMPTY %}none", "", ran=NONE, silent=A),
    *edit(LOOP, "<i>{{ x }}</i>", "", ran=A, silent=NONE),
]
CASES = {
    "django": [
        *BOTH,
        *edit(
            "{% if a %}{% verbatim %}{{ x{% endverbatim %}{% endif %}", " x", " y", ran=A, silent=B
        ),
        *edit("{# one\ntwo #}", "two", "three", ran=A),
    ],
    "jinja": [
        *BOTH,
        *edit("{{ 'x' if a else '<y>' }}", "y", "z", ran=NONE, silent=A),
        *edit("{% set v = 'x' if a else 'y' %}{{ v }}", "x", "z", ran=A, silent=NONE),
        *edit("{% if a -%} {% raw %}{{ x{% endraw %}{%- endif %}", " x", " y", ran=A, silent=B),
        *edit("{% macro m(x=1) %}{{ x }}{% endmacro %}{{ a and m() }}", "1", "2", ran=A, silent=B),
    ],
}


@pytest.mark.parametrize("engine", CASES)
def test_an_edit_counts_only_where_it_is_rendered(engine, tmp_path):
    empty = "empty" if engine == "django" else "else"
    cases = [[t.replace("EMPTY", empty) for t in case[:2]] + [case[2]] for case in CASES[engine]]
    done = subprocess.run(
        [sys.executable, "-c", RENDER],
        input=json.dumps([engine, cases]),
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    outcomes = zip(CASES[engine], json.loads(done.stdout), strict=True)
    assert [(case, got) for case, got in outcomes if got != case[3]] == []


@pytest.mark.parametrize(
    ("old", "new", "is_django"),
    [
        ("<p> one two </p>", "<p>\n  one\n  two {# why #}\n</p>\n", True),
        ("{{a|upper}}", "{{ a | upper }}{% comment 'x' %}\n{% if %}{% endcomment %}", True),
        ("{% if a %}x{% endif %}", "{%- if\n a -%}x{# one\ntwo #}{% endif %}", False),
        ("{% block a %}x{% endblock %}", "{% block a %}x{% endblock a %}", False),
    ],
)
def test_comments_and_white_space_are_no_edit(old, new, is_django):
    assert compare_templates("t", *(Template(t, is_django=is_django) for t in (old, new))) is None


def test_the_digest_ignores_comments_and_white_space_alone():
    def digest(text):
        return compare_templates("t", *(Template(t, is_django=False) for t in ("", text))).digest

    assert digest("{{ 'a b' }} c") == digest("{{'a b'}}\n{# d #}c") != digest("{{ 'a  b' }} c")
