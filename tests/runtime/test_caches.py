"""One read does not vouch for another's cache, and code with no cache comes back to `fresh`."""

import django
import pytest

from tests.scratch import wait_for

PRELUDE = """
import functools, time, uuid
from pathlib import Path

def read():
    return Path("messages.json").read_text()
"""
KEYED = {
    "lru_cache": """
@functools.lru_cache(maxsize=8)
def greeting(lang):
    return read()
value = lambda query: {"value": greeting(query["lang"])}
""",
    "dict": """
CACHE = {}
def value(query):
    if query["lang"] not in CACHE:
        CACHE[query["lang"]] = read()
    return {"value": CACHE[query["lang"]]}
""",
    "class": """
class Page:
    @classmethod
    def text(cls):
        if "held" not in vars(cls):
            cls.held = read()
        return cls.held
PAGES = {lang: type(lang, (Page,), {}) for lang in ("en", "fr")}
value = lambda query: {"value": PAGES[query["lang"]].text()}
""",
    "jinja": """
from jinja2 import Environment, FileSystemLoader
ALL = {k: Environment(loader=FileSystemLoader("."), auto_reload=False) for k in ("en", "fr")}
value = lambda query: {"value": ALL[query["lang"]].get_template("messages.json").render()}
""",
    "mako": """
from mako.lookup import TemplateLookup
ALL = {k: TemplateLookup(["."], filesystem_checks=False) for k in ("en", "fr")}
value = lambda query: {"value": ALL[query["lang"]].get_template("messages.json").render()}
""",
}


def seen(server, path="/value", **headers):
    reply = server.get(path, headers=headers)
    return reply.value, reply.state


@pytest.mark.parametrize("cache", KEYED)
def test_a_read_for_one_key_does_not_clear_anothers(project, serve, cache):
    project.write({"messages.json": "old"})
    server = serve(PRELUDE + KEYED[cache])
    assert seen(server, "/value?lang=en") == ("old", "fresh")
    project.edit("messages.json")
    assert seen(server, "/value?lang=fr") == ("newer", "unknown")
    assert seen(server, "/value?lang=en") == ("old", "unknown")
    project.edit("messages.json", "newer", "old")
    assert seen(server, "/value?lang=fr") == ("newer", "unknown")


def test_a_cache_that_a_header_chooses_from(project, serve):
    logic = """
from flask import request
CACHE = {}
def value(query):
    if request.headers["Lang"] not in CACHE:
        CACHE[request.headers["Lang"]] = read()
    return {"value": CACHE[request.headers["Lang"]]}
"""
    project.write({"messages.json": "old"})
    server = serve(PRELUDE + logic, "flask")
    assert seen(server, Lang="en") == ("old", "fresh")
    project.edit("messages.json")
    assert seen(server, Lang="fr")[0] == "newer"
    assert seen(server, Lang="en") == ("old", "unknown")


def test_a_read_with_no_cache_comes_back_whatever_its_url_and_variables(project, serve):
    logic = """
def value(query):
    began, name = time.time(), uuid.uuid4().hex
    return {"value": read()}
plain = lambda query: {"value": read()}
"""
    project.write({"messages.json": "old"})
    server = serve(PRELUDE + logic)
    for path in ("/value", "/plain?n=1", "/plain?n=1", "/plain?n=2"):
        assert seen(server, path) == ("old", "fresh")
    project.edit("messages.json")
    assert seen(server, "/plain?n=3") == ("newer", "unknown")
    assert seen(server) == ("newer", "fresh")


def test_a_cache_that_goes_by_the_files_time_comes_back(project, serve):
    logic = """
load = functools.cache(lambda changed: read())
value = lambda query: {"value": load(Path("messages.json").stat().st_mtime_ns)}
"""
    project.write({"messages.json": "old"})
    server = serve(PRELUDE + logic)
    assert seen(server) == seen(server) == ("old", "fresh")
    project.edit("messages.json")
    assert seen(server) == seen(server) == ("newer", "fresh")


def test_reads_that_aiofiles_hands_to_a_thread(project):
    app = """
        import aiofiles
        from fastapi import FastAPI

        app, held = FastAPI(), {}

        @app.get("/{name}")
        async def page(name: str):
            if name == "live" or name not in held:
                async with aiofiles.open("messages.json") as file:
                    held[name] = await file.read()
            return {"value": held[name]}
    """
    server = project.app("uvicorn").write({"app.py": app, "messages.json": "first"}).up()
    assert seen(server, "/live") == ("first", "fresh")
    project.edit("messages.json", "first", "old")
    assert seen(server, "/live") == seen(server, "/kept") == ("old", "fresh")
    project.edit("messages.json")
    assert server.get("/live").value == "newer"
    assert seen(server, "/kept") == ("old", "unknown")


DJANGO = {
    "templates/help.html": "old",
    "templates/page.html": "{% include 'help.html' %}",
    "templates/mail.html": "old",
    "shop/__init__.py": "",
    "shop/templates/widget.html": "{% include 'shared.html' %}",
    "shop/templates/shared.html": "old",
}
VIEWS = """
    def value(query):
        from django.template.loader import render_to_string
        return {"value": render_to_string("shared.html")}

    def form(query):
        from django import forms
        widget = type("Widget", (forms.TextInput,), {"template_name": "widget.html"})
        return {"value": widget().render("name", "")}
"""
SETTINGS = """
BASE = __import__("pathlib").Path(__file__).parent
INSTALLED_APPS = ["shop"]
TEMPLATES = [{"BACKEND": "django.template.backends.django.DjangoTemplates", "APP_DIRS": True,
              "DIRS": [BASE / "templates"]}]
DEBUG ="""


def django_app(project, mode, *, reload):
    project.app("runserver", VIEWS, added=mode == "added", reload=reload).write(DJANGO)
    project.edit("settings.py", "DEBUG =", SETTINGS)


def test_a_django_form_does_not_vouch_for_a_page(project, serve, mode):
    django_app(project, mode, reload=False)
    server = serve()
    assert seen(server) == ("old", "fresh")
    project.edit("shop/templates/shared.html")
    assert server.get("/form").value == "newer"
    assert seen(server) == ("old", "unknown")


def test_templates_that_runserver_reloads_come_back(project, serve, mode):
    django_app(project, mode, reload=True)
    route = 'path("page", TemplateView.as_view(template_name="page.html")), path('
    project.edit("app.py", "[path(", f"[{route}")
    project.edit("app.py", "import logic", "import logic\nfrom django.views.generic import *")
    server = serve()
    assert seen(server) == seen(server, "/form") == ("old", "fresh")
    assert server.get("/page").body == b"old"
    project.edit("templates/mail.html")
    reply = project.reload(
        server, "shop/templates/shared.html", "old", "newer", lambda b: b["value"] == "newer"
    )
    if django.VERSION < (5, 0):  # its reloader passes over the engine that renders forms
        assert seen(server, "/form") == ("old", "unknown")
        return
    assert reply.state == "fresh", reply.files
    project.write({"templates/page.html": "rewritten"})
    wait_for(lambda: server.get().state == "fresh", "the reset, with no new load of the page")
    wait_for(lambda: server.get("/page").body == b"rewritten")
    assert server.get("/page").state == "fresh"
