"""Published applications, installed from the package index into scratch repositories."""

import json
import os
import shutil
import sys

import pytest

from tests.apps import MANAGE
from tests.scratch import FAILED, STALE, VERIFIED

# It runs with no freshcheck in the process. `boot` defines `send()`, which makes the request.
MEASURE = """
import json, os
import coverage

{boot}

measure = coverage.Coverage(data_file=None, include=[os.getcwd() + "/*"])
measure.start()
send()
measure.stop()
data = measure.get_data()
print(json.dumps({{os.path.relpath(f): data.lines(f) for f in data.measured_files()}}))
"""


def uv(project, *args):
    run = project.run("uv", "--quiet", *map(str, args))
    assert run.code == 0, run.err


def environment(project, *requirements):
    """A virtual environment beside the project, first on its PATH."""
    folder = project.root.parent / "venv"
    uv(project, "venv", "--python", sys.executable, folder)
    uv(project, "pip", "install", "--python", folder, "coverage", *requirements)
    project.env["PATH"] = f"{folder / 'bin'}{os.pathsep}{project.env['PATH']}"
    return folder


def vendor(project, requirement, package):
    """Put one release's package in the project, in place of the one that is there."""
    download = project.root.parent / requirement
    uv(project, "pip", "install", "--no-deps", "--target", download, requirement)
    shutil.rmtree(project.root / package, ignore_errors=True)
    shutil.copytree(download / package, project.root / package, copy_function=shutil.copyfile)


def lines_that_run(project, boot):
    run = project.run("env", "FRESHCHECK=0", "python", "-c", MEASURE.format(boot=boot))
    assert run.code == 0, run.err
    return {(path, line) for path, lines in json.loads(run.out).items() for line in lines}


def fired_as_coverage_saw(run, covered):
    """The lines whose canaries fired, once they are seen to be just those that ran."""
    # A deletion has no line of its own for coverage.py to record.
    canaries = [canary for canary in run.json["canaries"] if not canary.get("deleted")]
    fired = {(canary["path"], canary["line"]) for canary in canaries if canary["fired"]}
    assert fired == {(canary["path"], canary["line"]) for canary in canaries} & covered
    return fired


def test_httpbin_redirects_to_text_and_not_to_bytes(project):
    core, fixed = "httpbin/core.py", 'response.headers["Location"] = args["url"]'
    # httpbin reads its own version from the installed metadata.
    needs = project.root.parent / "site-packages"
    packages = ("httpbin==0.10.4", "six", "decorator", "brotlicffi", "cffi", "pycparser")
    uv(project, "pip", "install", "--no-deps", "--target", needs, *packages)
    shutil.rmtree(needs / "httpbin")
    project.env["PYTHONPATH"] = str(needs)
    vendor(project, "httpbin==0.10.4", "httpbin")
    project.edit(core, fixed, fixed + '.encode("utf-8")')
    project.write(
        {
            "app.py": """
                from freshcheck.wsgi import FreshcheckMiddleware
                from httpbin import app

                app.wsgi_app = FreshcheckMiddleware(app.wsgi_app)
            """
        }
    )
    command = "flask --app app run --port {port}"
    project.configure(command=command).commit()
    server = project.start(command)
    path = "/redirect-to?url=/get"
    question = (path, "--expect", 'header Location == "/get"', "--url", server.url)

    base = project.probe(*question, "--restart", "never")
    project.edit(core, '.encode("utf-8")\n\n    return response', "\n\n    return response")
    stale = project.probe(*question, "--restart", "never")
    fix = project.probe(*question)

    assert (base.verdict, stale.verdict, fix.verdict) == (FAILED, STALE, VERIFIED), (base, fix)
    assert [fault["path"] for fault in stale.json["stale"]] == [core]
    assert fix.json["before"]["status"] == fix.json["after"]["status"] == 302
    boot = f"from httpbin import app\nsend = lambda: app.test_client().get({path!r})"
    line = (project.root / core).read_text().splitlines().index(f"    {fixed}") + 1
    assert fired_as_coverage_saw(fix, lines_that_run(project, boot)) == {(core, line)}


@pytest.mark.long
def test_a_whole_datasette_release_with_no_freshcheck_in_its_environment(project):
    venv = environment(project, "datasette==0.65.2", "setuptools<81")
    uv(project, "pip", "uninstall", "--python", venv, "datasette")
    assert "No module named 'freshcheck'" in project.run("python", "-c", "import freshcheck").err
    vendor(project, "datasette==0.65.1", "datasette")
    project.configure(command="python -m datasette --port {port}").commit()
    vendor(project, "datasette==0.65.2", "datasette")
    path = "/-/versions.json"

    run = project.probe(path, "--changed", "$.datasette.version", "--keep")
    again = ("--restart", "never", "--base", "HEAD")  # or the edit is only what is still open
    told = project.freshcheck("probe", path, "--expect", '$.datasette.version == "0.65.2"', *again)

    assert run.verdict == VERIFIED, run
    assert run.json["before"]["source"] == "base"
    assert run.json["diff"] == [
        {"path": "$.datasette.version", "kind": "changed", "before": "0.65.1", "after": "0.65.2"}
    ]
    boot = (
        "import asyncio, datasette.cli\n"
        "app, loop = datasette.cli.Datasette([]), asyncio.new_event_loop()\n"
        "loop.run_until_complete(app.invoke_startup())\n"
        f"send = lambda: loop.run_until_complete(app.client.get({path!r}))"
    )
    fired = fired_as_coverage_saw(run, lines_that_run(project, boot))
    assert 0 < len(fired) < len(run.json["canaries"]) / 5
    assert told.code == 0, told
    assert len(told.out.splitlines()) <= 30, told.out
    assert f"{len(fired)} of {len(run.json['canaries'])} changed statements ran" in told.out


SITE = {
    "manage.py": MANAGE,
    "settings.py": """
        DEBUG = True
        SECRET_KEY = "for tests"
        ROOT_URLCONF = "api"
        INSTALLED_APPS = ["rest_framework"]
        REST_FRAMEWORK = {"DEFAULT_AUTHENTICATION_CLASSES": [], "UNAUTHENTICATED_USER": None}
    """,
    "api.py": """
        from django.urls import path
        from rest_framework import serializers
        from rest_framework.decorators import api_view
        from rest_framework.response import Response


        class Book(serializers.Serializer):
            price = serializers.DecimalField(max_digits=5, decimal_places=2)
            title = serializers.SerializerMethodField()

            def get_title(self, book):
                return book["title"].title()


        @api_view()
        def book(request):
            return Response(Book({"title": "flatland", "price": 7}).data)


        urlpatterns = [path("book", book)]
    """,
}


@pytest.mark.long
def test_a_refactoring_release_of_django_rest_framework_changes_no_answer(project):
    vendor(project, "djangorestframework==3.16.0", "rest_framework")
    project.write(SITE).configure(command="python manage.py runserver 127.0.0.1:{port}").commit()
    vendor(project, "djangorestframework==3.16.1", "rest_framework")

    run = project.probe("/book", "--unchanged", "$", "--expect", '$.price == "7.00"')

    assert run.verdict == VERIFIED, run
    assert run.json["before"]["source"] == "base"
    assert not [each for each in run.json["diff"] if each["path"].startswith("$")]
    boot = (
        "import django, django.test\n"
        "os.environ['DJANGO_SETTINGS_MODULE'] = 'settings'\n"
        "django.setup()\n"
        "import api\n"
        "send = lambda: django.test.Client().get('/book', HTTP_HOST='localhost').json()"
    )
    fired = fired_as_coverage_saw(run, lines_that_run(project, boot))
    assert sorted(c["source"] for c in run.json["canaries"] if c["fired"]) == [
        "return f'{quantized:f}'",
        "self.method_name = f'get_{field_name}'",
    ]
    assert len(run.json["canaries"]) > 5 * len(fired)
