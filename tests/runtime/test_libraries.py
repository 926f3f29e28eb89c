"""Libraries that read, cache or wait in ways of their own. The body is the truth."""

import pytest

from tests.scratch import FRESH, STALE, VERIFIED, free_port

ASK = ("/value", "--expect", '$.value == "old"')


def seen(server, path="/value"):
    reply = server.get(path)
    return reply.value, reply.state


def test_a_reload_for_a_page_does_not_vouch_for_a_template_kept_since_boot(project):
    logic = """
        from jinja2 import Environment, FileSystemLoader

        templates = Environment(loader=FileSystemLoader("."))
        FOOTER = templates.get_template("footer.html")
        value = lambda _: {"value": FOOTER.render()}
        page = lambda _: {"value": templates.get_template("footer.html").render()}
    """
    server = project.app(logic=logic).write({"footer.html": "old"}).up()
    project.edit("footer.html")
    assert server.get("/page").value == "newer"
    assert seen(server) == ("old", "stale")


def test_nor_does_one_read_in_a_thread_pool_for_another(project):
    logic = """
        from concurrent.futures import ThreadPoolExecutor
        from pathlib import Path

        read = lambda: ThreadPoolExecutor().submit(Path("prices.json").read_text).result()
        PRICES = read()
        value = lambda _: {"value": PRICES}
        live = lambda _: {"value": read()}
    """
    server = project.app(logic=logic).write({"prices.json": "old"}).up()
    project.edit("prices.json")
    assert server.get("/live").value == "newer"
    assert seen(server) == ("old", "stale")


@pytest.mark.parametrize("made", ["at boot", "for each request"])
def test_one_jinja_environment_does_not_vouch_for_another(project, made):
    logic = f"""
        from jinja2 import Environment, FileSystemLoader

        new = lambda **options: Environment(loader=FileSystemLoader("."), **options)
        pages, mails = new(auto_reload=False), new()
        chosen = new if {made != "at boot"} else lambda: pages
        value = lambda _: {{"value": chosen().get_template("footer.html").render()}}
        mail = lambda _: {{"value": mails.get_template("footer.html").render()}}
    """
    server = project.app(logic=logic).write({"footer.html": "old"}).up()
    assert seen(server) == ("old", "fresh")
    project.edit("footer.html")
    assert server.get("/mail").value == "newer"
    assert seen(server) == (("old", "unknown") if made == "at boot" else ("newer", "fresh"))


@pytest.mark.parametrize("nested", ["by name", "by a computed name", None])
def test_macros_that_other_macros_import(project, nested):
    logic = """
        from flask import render_template

        value = lambda _: {"value": render_template("signup.html")}
        home = lambda _: {"value": render_template("home.html")}
    """
    direct = '{% from "ui.html" import b %}{{ b() }}'
    templates = {
        "ui": "{% macro b() %}old{% endmacro %}",
        "forms": '{% from "ui.html" import b %}{% macro f() %}{{ b() }}{% endmacro %}',
        "signup": '{% from "forms.html" import f %}{{ f() }}' if nested else direct,
        "home": direct,
    }
    first, second = "/home", "/value"
    if nested == "by a computed name":
        templates["forms"] = templates["forms"].replace('"ui.html"', '(a or "ui") ~ ".html"')
        first, second = second, first
    project.app("flask", logic).write({f"templates/{k}.html": v for k, v in templates.items()})
    server = project.up("--command", f"{project.command} --debug --no-reload")
    assert seen(server, first) == seen(server, second) == ("old", "fresh")
    project.edit("templates/ui.html")
    assert server.get("/home").value == "newer"
    assert seen(server) == (("old", "unknown") if nested else ("newer", "fresh"))


def test_a_template_that_mako_compiled_on_an_earlier_boot(project):
    logic = """
        from mako.template import Template

        PAGE = Template(filename="page.html", module_directory="compiled")
        value = lambda _: {"value": PAGE.render()}
    """
    project.app(logic=logic).write({"page.html": "old"})
    assert project.probe(*ASK).verdict == VERIFIED
    server = project.up()
    project.edit("page.html")
    assert seen(server) == ("old", "stale")


def test_a_size_taken_at_boot(project):
    logic = """
        import os

        SIZE = os.path.getsize("site.css")
        os.path.isdir("other.css"), os.path.realpath("other.css")
        value = lambda _: {"value": SIZE}
    """
    server = project.app(logic=logic).write({"site.css": "old", "other.css": "old"}).up()
    project.edit("other.css")
    assert seen(server) == (3, "fresh")
    project.edit("site.css")
    assert seen(server) == (3, "stale")


def test_the_version_of_an_installed_package(project):
    logic = """
        from importlib import metadata

        VERSION = metadata.version("shop")
        [each.name for each in metadata.distributions()]
        value = lambda _: {"value": VERSION}
    """
    for name in ("shop", "other"):
        project.write({f"{name}-1.dist-info/METADATA": f"Name: {name}\nVersion: old\n"})
    server = project.app(logic=logic).up()
    project.edit("other-1.dist-info/METADATA")
    assert seen(server) == ("old", "fresh")
    project.edit("shop-1.dist-info/METADATA")
    assert seen(server) == ("old", "stale")


def test_a_bundle_that_starlette_served_and_a_build_replaced(project):
    mount = "app.mount('/static', StaticFiles(directory='dist'))"
    logic = """
        import functools, pathlib
        from concurrent.futures import ThreadPoolExecutor

        read = lambda: ThreadPoolExecutor().submit(pathlib.Path("dist/a.html").read_text).result()
        page = functools.cache(read)
        value = lambda _: {"value": page()}
    """
    project.app("uvicorn", logic).write({"dist/app-1.js": "old", "dist/a.html": "old"})
    project.edit("app.py", "app = FastAPI()", f"app = FastAPI()\n{mount}")
    project.edit("app.py", "import logic", "import logic\nfrom fastapi.staticfiles import *")
    server = project.up()
    assert server.get("/static/app-1.js").body == server.get("/static/a.html").body == b"old"
    (project.root / "dist/app-1.js").rename(project.root / "dist/app-2.js")
    assert seen(server) == ("old", "fresh")
    project.edit("dist/a.html")
    assert seen(server) == ("old", "unknown")


def test_a_server_under_eventlet(project):
    main = """
        import eventlet

        eventlet.monkey_patch()
        import sys, eventlet.wsgi
        from app import app

        eventlet.wsgi.server(eventlet.listen(("127.0.0.1", int(sys.argv[1]))), app)
    """
    server = (
        project.app("flask", added=True).write({"main.py": main}).start("python main.py {port}")
    )
    assert [server.get(timeout=20).state for _ in range(4)] == ["fresh"] * 4
    project.edit("logic.py")
    assert seen(server) == ("old", "stale")


def test_a_port_for_metrics_is_not_taken_for_the_apps(project):
    logic = """
        import http.client, prometheus_client

        port = prometheus_client.start_http_server(0, addr="127.0.0.1")[0].server_port
        scrape = http.client.HTTPConnection("127.0.0.1", port)
        scrape.request("GET", "/metrics")
        assert scrape.getresponse().status == 200
        import fastapi  # a slow part of the boot

        value = lambda _: {"value": "old"}
    """
    project.app(logic=logic, command=f"python app.py {free_port()}")
    assert project.probe(*ASK).verdict == VERIFIED


def test_opentelemetry_does_not_hide_the_attaching(project):
    project.app("uvicorn").env |= {"OTEL_SDK_DISABLED": "true"}
    server = project.up("--command", f"opentelemetry-instrument {project.command}")
    assert seen(server) == ("old", "fresh")


@pytest.mark.parametrize("home", ["libs/common/src", "libs/common"])
def test_an_installed_copy_of_a_namespace_package(project, home):
    module = {"acme/common/__init__.py": "VALUE = 'old'"}
    project.env["PYTHONPATH"] = str(project.beside("site-packages").write(module).root)
    project.write({f"{home}/{path}": "VALUE = 'new'" for path in module})
    project.write({"libs/common/pyproject.toml": ""})
    project.app(logic="from acme.common import VALUE\nvalue = lambda _: {'value': VALUE}")
    run = project.probe(*ASK)
    assert run.verdict == STALE and f"-e {project.root}/libs/common`" in run.json["next"]


def test_dependencies_packed_into_the_project_are_no_copy_of_it(project):
    module = {"library/__init__.py": ""}
    project.env["PYTHONPATH"] = str(project.beside("site-packages").write(module).root)
    record = {"package/library-1.dist-info/RECORD": "library/__init__.py,,"}
    project.write({"package/library/__init__.py": "", **record})
    project.app(logic="import library\nvalue = lambda _: {'value': 'old'}")
    assert project.freshcheck("up", "--json").verdict == FRESH
    project.write(dict.fromkeys(record, "other/__init__.py,,"))
    assert project.probe(*ASK).verdict == STALE
