"""Canaries in templates, end to end through the command."""

import json

import pytest

from tests import apps
from tests.scratch import BAD_USAGE, UNPROVEN, VERIFIED

POST = ("-X", "POST", "--expect", "header content-type exists")
ONCE = (*POST, "--restart", "never")

_FLASK = """
    import os

    from flask import Flask, render_template, request
    from jinja2 import FileSystemBytecodeCache

    app = Flask(__name__)
    os.makedirs("../bytecode", exist_ok=True)  # also beside the copy of the old code
    app.jinja_env.bytecode_cache = FileSystemBytecodeCache("../bytecode")
    app.jinja_env.add_extension("jinja2.ext.i18n")
    app.jinja_env.install_null_translations(newstyle=True)


    @app.route("/<name>", methods=["GET", "POST"])
    def page(name):
        if name == "raw":
            return open("templates/page.html").read()
        return render_template(name, **request.args, n=len(request.args.get("items", "")))
"""

_FASTAPI = """
    from fastapi import FastAPI, Request
    from fastapi.responses import HTMLResponse
    from jinja2 import Environment, FileSystemLoader

    app = FastAPI()
    env = Environment(
        loader=FileSystemLoader("templates"),
        extensions=["jinja2.ext.i18n"],
        enable_async=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    env.install_null_translations()


    @app.api_route("/{name}", methods=["GET", "POST"])
    async def page(name: str, request: Request):
        if name == "raw":
            return HTMLResponse(open("templates/page.html").read())
        query = request.query_params
        text = await env.get_template(name).render_async(**query, n=len(query.get("items", "")))
        return HTMLResponse(text)
"""

_DJANGO = {
    "manage.py": apps.MANAGE,
    "settings.py": """
        ALLOWED_HOSTS, SECRET_KEY, ROOT_URLCONF = ["*"], "for tests", "app"
        BACKEND = "django.template.backends.django.DjangoTemplates"
        TEMPLATES = [{"BACKEND": BACKEND, "DIRS": ["templates"]}]
    """,
    "app.py": """
        from django.http import HttpResponse
        from django.shortcuts import render
        from django.urls import path


        def page(request, name):
            if name == "raw":
                return HttpResponse(open("templates/page.html").read())
            query = request.GET.dict()
            return render(request, name, {**query, "n": len(query.get("items", ""))})


        urlpatterns = [path("<name>", page)]
    """,
}

APPS = {"uvicorn": {"app.py": _FASTAPI}, "flask": {"app.py": _FLASK}, "runserver": _DJANGO}

SHARED = {
    "base.html": """
        <title>old base</title>
        {% block main %}old default{% endblock %}
        {% block foot %}old foot{% endblock %}
    """,
    "page.html": """
        {% extends "base.html" %}
        {% block main %}
          {% if admin %}
            old admin
          {% elif staff %}
            old staff {% include "part.html" %}
          {% else %}
            old guest
          {% endif %}
          {% for item in items %}
            old item {{ item }}
          {% EMPTY %}
            old empty
          {% endfor %}
        {% endblock %}
    """,
    "part.html": "old part",
    "mail.txt": "Dear reader,\n{% if admin %}\nold mail\n{% endif %}\n",
}
DJANGO = {
    "count.html": """
        {% load i18n %}{% blocktrans count n=n %}
        old one
        {% plural %}
        old many
        {% endblocktrans %}
    """
}
JINJA = {
    "count.html": "{% trans n=n %}\nold one\n{% pluralize %}\nold many\n{% endtrans %}",
    "macros.html": """
        {% macro used(x) -%}
          old used
        {%- endmacro %}
        {% macro unused() %}
          old unused
        {% endmacro %}
    """,
    "outer.html": '{% import "macros.html" as m %}{% macro go() %}{{ m.used(1) }}{% endmacro %}',
    "uses.html": '{% from "outer.html" import go %}{{ go() }}',
}


@pytest.fixture(params=apps.FRAMEWORKS)
def site(request, project):
    is_django = request.param == "runserver"
    project.is_django = is_django
    project.command = apps.SERVERS[request.param][1]
    project.write(APPS[request.param]).configure(command=project.command)
    for name, text in (SHARED | (DJANGO if is_django else JINJA)).items():
        project.write(
            {f"templates/{name}": text.replace("EMPTY", "empty" if is_django else "else")}
        )
    (project.root.parent / "bytecode").mkdir()
    return project.commit()


def sources(run, *, fired=True):
    assert not any(canary.get("unwatched") for canary in run.json["canaries"]), run
    return {c["source"] for c in run.json["canaries"] if c["fired"] is fired}


@pytest.mark.long
def test_a_branch_that_was_not_rendered_is_unproven(site):
    site.edit("templates/page.html", "old admin", "{{ admin.nmae }}")
    for method in ("GET", "POST"):
        run = site.probe("/page.html", "-X", method, "--expect", 'body contains "guest"')
        assert run.verdict == UNPROVEN
        assert "templates/page.html:4" in run.json["next"]
    run = site.probe("/page.html?admin=1", *POST)
    assert (run.verdict, run.json["ground"]) == (VERIFIED, "canary")


@pytest.mark.long
def test_exactly_the_rendered_lines_fire_in_cached_and_new_templates(site):
    for file in (site.root / "templates").iterdir():
        file.write_text(file.read_text().replace("old", "new"))
    server = site.up()
    frame = {"<title>new base</title>", "{% block foot %}new foot{% endblock %}"}
    staff = {'new staff {% include "part.html" %}', "new part", "new item {{ item }}"}
    cases = {
        "/page.html": frame | {"new guest", "new empty"},
        "/page.html?staff=1&items=ab": frame | staff,
        "/mail.txt": set(),
        "/mail.txt?admin=1": {"new mail"},
        "/count.html?items=a": {"new one"},
        "/count.html?items=ab": {"new many"},
    }
    if not site.is_django:
        cases["/uses.html"] = {"new used"}
    for cached in (False, True):
        plain = {path: server.get(path).body.decode() for path in cases if cached}
        for path, expected in cases.items():
            same = ["--expect", f"body == {json.dumps(plain[path])}"] if cached else []
            run = site.probe(path, *ONCE, "--base", "HEAD", *same)
            assert sources(run) == expected, path
            assert run.verdict == (VERIFIED if expected else UNPROVEN)
    for file in (site.root.parent / "bytecode").iterdir():
        assert b"__freshcheck" not in file.read_bytes()


@pytest.mark.long
def test_a_canary_by_hand_and_a_template_that_no_engine_renders(site):
    site.up()
    assert site.probe("/page.html", *ONCE, "--canary", "page.html:8").verdict == VERIFIED
    assert site.probe("/page.html", *ONCE, "--canary", "templates/page.html:4").verdict == UNPROVEN
    run = site.probe("/page.html", *ONCE, "--canary", "templates/page.html:99")
    assert run.code == BAD_USAGE[0] and "templates/page.html:13" in run.out + run.err
    site.edit("templates/page.html", "old guest", "new guest")
    run = site.probe("/raw", *POST)
    assert run.verdict == UNPROVEN and run.json["canaries"][0]["unwatched"]
    assert site.probe("/raw", "--expect", 'body contains "new guest"').verdict == VERIFIED


def test_a_changed_parent_is_proven_only_by_a_page_that_extends_it(site):
    site.write({"templates/wide.html": "wide {% block main %}{% endblock %}"}).commit()
    site.edit("templates/page.html", "base.html", "wide.html")
    site.edit("templates/page.html", "old guest", "new guest")

    def states(run):
        return {place["kind"]: place["state"] for place in run.json["places"]}

    assert states(site.probe("/wide.html", *POST)) == {"declaration": "open", "template": "open"}
    run = site.probe("/page.html", "--expect", 'body contains "wide"')
    assert states(run) == {"declaration": "proven", "template": "proven"}, run
